// A server with no signal handler. The query says how long a request takes, as in ?wait=50ms or ?wait=3s.
require("node:http")
  .createServer((request, response) => {
    const [, number = 0, unit] = /wait=(\d+)(m?s)/.exec(request.url) ?? [];
    setTimeout(() => response.end("served"), number * (unit === "s" ? 1000 : 1));
  })
  .listen(8080);
