"""As ours-speech.mjs, for a whisper-cli command that names two files. The first one warms it up."""

import json
import resource
import subprocess
import sys
import time

with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
    log = [(time.perf_counter(), line) for line in process.stdout]
if process.returncode:
    sys.exit("".join(line for _, line in log))

_, start = (at for at, line in log if line.startswith("main: processing"))
end = next(at for at, line in log if line.startswith("whisper_print_timings"))
text = "".join(line.partition("] ")[2].rstrip() for at, line in log if at > start and line.startswith("["))
peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(json.dumps({"value": end - start, "texts": [text], "peakBytes": peak_bytes}))
