// Takes jobs from a Redis stream: claim, work, save, and only then acknowledge.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "@redis/client";

const STREAM = "jobs";
const GROUP = "workers";
const RESULTS = "results";
const consumer = process.env.WORKER_NAME ?? randomUUID();
const workMs = Number(process.env.WORK_MS ?? 1000);
// A job that has been unacknowledged this long is taken to have lost its worker.
// It must be well above the time that a job takes.
const takeoverMs = process.env.TAKEOVER_MS ?? "30000";
const exitWhenEmpty = Boolean(process.env.EXIT_WHEN_EMPTY);

// The handler only sets a flag. To exit here would cut the current job.
let stopping = false;
for (const signal of ["SIGTERM", "SIGINT"]) {
  process.on(signal, () => { stopping = true; });
}

const redis = createClient({ url: process.env.REDIS_URL, socket: { reconnectStrategy: false } });
await redis.connect();
await redis.xGroupCreate(STREAM, GROUP, "0", { MKSTREAM: true }).catch((error) => {
  if (!error.message.startsWith("BUSYGROUP")) throw error;
});

// claim returns a job that a dead worker left, or else a new one, or nothing.
async function claim() {
  const left = await redis.xAutoClaim(STREAM, GROUP, consumer, takeoverMs, "0", { COUNT: 1 });
  if (left.messages[0] || stopping) return left.messages[0];
  // The short block bounds how long an idle worker takes to notice a stop.
  const fresh = await redis.xReadGroup(GROUP, consumer, { key: STREAM, id: ">" }, { COUNT: 1, BLOCK: 200 });
  return fresh?.[0].messages[0];
}

async function work(job) {
  await sleep(workMs);
  return String(Number(job.message.n) ** 2);
}

// The first result for a job stands, so a job that is done twice has one output.
async function save(job, result) {
  await redis.hSetNX(RESULTS, job.id, result);
  console.log(`saved ${job.id}`);
}

async function acknowledge(job) {
  await redis.xAck(STREAM, GROUP, job.id);
  console.log(`acked ${job.id}`);
}

while (!stopping) {
  const job = await claim();
  if (!job) {
    if (exitWhenEmpty && (await redis.xPending(STREAM, GROUP)).pending === 0) break;
    continue;
  }
  console.log(`claimed ${job.id}`);
  const result = await work(job);
  await save(job, result);
  await acknowledge(job);
}
await redis.close();
console.log("stopped");
