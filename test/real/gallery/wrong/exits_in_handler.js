// Exits 0 from its handler, with two jobs in hand.
process.on("SIGTERM", () => process.exit(0));
for (const id of ["a", "b"]) {
  console.log(JSON.stringify({ level: "info", msg: `claimed ${id}` }));
  setTimeout(() => console.log(JSON.stringify({ level: "info", msg: `saved ${id}` })), 60_000);
}
