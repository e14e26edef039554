"""A relay on loopback in front of a server, so that the server can go away and come back."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, server_port):
        self._server_port, self._sockets = server_port, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.refused, self.is_up = self._listener.getsockname()[1], 0, True
        self.is_silent = False
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if not self.is_up:
                    self.refused += 1
                    client.close()
                    continue
                server = socket.create_connection(("127.0.0.1", self._server_port))
                self._sockets += [client, server]
                for ends in (client, server), (server, client):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, target):
        with contextlib.suppress(OSError):
            while content := source.recv(1 << 16):
                if not self.is_silent:
                    target.sendall(content)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def go_away(self):
        self.is_up = False
        while self._sockets:
            with self._sockets.pop() as connection, contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def come_back(self):
        self.is_up = True

    def close(self):
        self.go_away()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
