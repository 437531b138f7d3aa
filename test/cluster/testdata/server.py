"""A server with no signal handler. A request to any path but / takes 50 ms."""
import http.server
import socketserver
import time


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0 if self.path == "/" else 0.05)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"served")


class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 128


Server(("", 8080), Handler).serve_forever()
