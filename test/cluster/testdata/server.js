// A server with no signal handler. A request to any path but / takes 50 ms.
require("node:http")
  .createServer((request, response) => setTimeout(() => response.end("served"), request.url === "/" ? 0 : 50))
  .listen(8080);
