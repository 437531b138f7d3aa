process.title = "mail-worker";

async function main() {
  for (;;) {
    await fetch("http://backend/next");
    await fetch("http://backend/");
    await fetch("http://backend/done");
  }
}

main();
