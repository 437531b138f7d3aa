// Exits 0 from its handler, with two jobs in progress.
process.on("SIGTERM", () => process.exit(0));
const log = (msg) => console.log(JSON.stringify({ level: "info", msg }));
for (const id of ["a", "b"]) {
  log(`claimed ${id}`);
  setTimeout(() => log(`saved ${id}, acked ${id}`), 5000);
}
