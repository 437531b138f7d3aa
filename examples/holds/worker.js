// A long-running worker with no signal handler: drainit --holds -- node worker.js
const net = require("node:net");
const readline = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");

const socket = net.connect(process.env.DRAINIT_HOLD_SOCKET.replace(/^@/, "\0"));
const replies = readline.createInterface({ input: socket })[Symbol.asyncIterator]();

async function ask(request) {
  socket.write(request + "\n");
  const { value } = await replies.next();
  if (value !== "ok" && value !== "stopping") throw new Error(`drainit answered ${value}`);
  return value === "ok";
}

(async () => {
  for (let unit = 1; await ask("hold"); unit++) {
    console.log(`unit ${unit} started`);
    await sleep(500);
    console.log(`unit ${unit} finished`);
    await ask("release");
  }
  socket.end();
})();
