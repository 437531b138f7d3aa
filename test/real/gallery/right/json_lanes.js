// Three jobs side by side, logged as JSON with the id apart from the message.
const { setTimeout: sleep } = require("node:timers/promises");

let stopping = false;
let last = 0;
process.on("SIGTERM", () => { stopping = true; });
const log = (msg, id) => console.log(JSON.stringify({ job: { id }, time: Date.now(), msg }));

async function lane(workMs) {
  while (!stopping) {
    const id = ++last;
    log("claimed", id);
    await sleep(workMs);
    log("saved", id);
    log("acked", id);
    await sleep(20);
  }
}
[30, 45, 70].forEach(lane);
