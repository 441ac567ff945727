"""An RTSP camera on loopback, which asks for a password and sends H.264 over the same connection."""

import base64
import contextlib
import re
import socketserver
import struct
import threading
import time

SDP = "v=0\r\ns=camera\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"


@contextlib.contextmanager
def rtsp_camera(packets, login, period_s=0.0, stalls=False):
    """Gives its port. After the last packet it hangs up, or `stalls`."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError):
                while request := b"".join(iter(lambda: self.rfile.readline().lstrip(b"\r\n"), b"")).decode():
                    if self.answer(request) and request.startswith("PLAY"):
                        return self.play()

        def answer(self, request):
            known = base64.b64encode(login.encode()).decode() in request
            body = SDP if known and request.startswith("DESCRIBE") else ""
            lines = [
                "RTSP/1.0 200 OK" if known else 'RTSP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm="camera"',
                re.search(r"CSeq: \d+", request)[0],
                "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1",
                f"Content-Length: {len(body)}\r\n\r\n{body}",
            ]
            self.wfile.write("\r\n".join(lines).encode())
            return known

        def play(self):
            sequence = 0
            for index, packet in enumerate(packets):
                units = re.split(b"\x00?\x00\x00\x01", packet)[1:]
                for unit in units:
                    sequence += 1
                    rtp = struct.pack(">BBHII", 128, 96 + 128 * (unit is units[-1]), sequence, 9000 * index, 1) + unit
                    self.wfile.write(b"$\x00" + struct.pack(">H", len(rtp)) + rtp)
                time.sleep(period_s)
            if stalls:
                self.rfile.read()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
