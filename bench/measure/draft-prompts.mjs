// The fixed prompts of the rows about drafts.

const CODE = `function summarize(orders) {
  const totals = new Map();
  for (const order of orders) {
    if (order.status === "cancelled") continue;
    const previous = totals.get(order.customer) ?? 0;
    totals.set(order.customer, previous + order.price * order.quantity);
  }
  return [...totals.entries()]
    .sort((a, b) => b[1] - a[1])
    .map(([customer, total]) => ({ customer, total: Math.round(total) }));
}`;

const NOTICE = `The library will be closed on Monday while the heating is repaired. Books that are due on that day can \
be retruned on Tuesday without a fine. The reading room on the second floor stays shut until the end of the month, \
becuase its windows are being replaced. Visitors who need a quiet place to work may use the hall next to the entrance, \
which has twelve desks and a printer. We are sorry for the trouble, and thank you for your patiense.`;

const SETTINGS = `{
  "name": "weather-station",
  "interval": 60,
  "sensors": [
    { "kind": "temperature", "pin": 4, "unit": "celsius" },
    { "kind": "humidity", "pin": 17, "unit": "percent" },
    { "kind": "pressure", "pin": 27, "unit": "hectopascal" }
  ],
  "upload": { "path": "/readings", "retries": 3 }
}`;

const LEASE = `1. Rent. The tenant pays the rent on the first working day of each month, by transfer to the account that \
the landlord names.
2. Repairs. The landlord keeps the roof, the pipes and the wiring in good order, and answers a report of a fault within \
three days. The tenant replaces bulbs and fuses, keeps the drains clear, and pays for any damage that a guest causes. \
If a repair makes the flat unfit to live in for more than a week, no rent is owed for that time.
3. Notice. Either side may end the lease with two months of notice in writing.`;

const LOG = `09:14:02 INFO  server started on port 8080
09:14:09 ERROR could not open /var/data/index.db: permission denied
09:14:10 INFO  retrying in five seconds
09:14:15 ERROR connection to the queue timed out after 3000 ms
09:14:21 WARN  the disk is 91 percent full
09:14:30 ERROR job 4417 failed: the field "customer" is missing`;

const editing = [
  `Rename the variable totals to sums in this code. Reply with the whole code only.\n\n${CODE}`,
  `Correct the spelling mistakes in this text. Reply with the corrected text only.\n\n${NOTICE}`,
  `Change the interval to 30 and the retries to 5. Reply with the whole JSON only.\n\n${SETTINGS}`,
];
const quoting = [
  `${LEASE}\n\nQuote the clause about repairs, word for word.`,
  `${LOG}\n\nCopy out every line that contains ERROR, exactly as it stands.`,
];
const writing = [
  "Write a short story about a lighthouse keeper who finds a map.",
  "Explain to a child why the sea is salty.",
  "What should I think about before moving to another country?",
];

export const PROMPTS = { editing, quoting, writing, mixed: [...editing, ...quoting, ...writing] };
export const REPLY_TOKENS = 128;

/** The calls that are timed together: all at once, or else each alone. */
export const groupsOf = ({ prompts, together }) => (together ? [PROMPTS[prompts]] : PROMPTS[prompts].map((p) => [p]));
