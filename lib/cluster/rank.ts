// The program of a rank's process. Its first message says which rank it is.

import { follow } from "./follower.js";
import { lead } from "./leader.js";
import type { ToFollower, ToLeader } from "./messages.js";
import { die } from "./parent.js";

process.title = "mlx-inference rank";
process.on("disconnect", die);
if (!process.connected) die();

process.once("message", (first: ToLeader | ToFollower) => {
  if (first.type === "lead") lead(first);
  else if (first.type === "follow") follow(first);
  else die();
});
