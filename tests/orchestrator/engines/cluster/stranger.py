"""Connect to each ADDRESS:PORT in every way that needs no key of the run, and print whatever comes back.

It says "connected" once it has, and reports when its input ends.
"""

import contextlib
import socket
import ssl
import sys

import zmq

from orchestrator.engines.cluster.tls import SharedKey, fresh_pem


def web_and_tls(address):
    def connect(patience_s):
        connection = socket.create_connection(tuple(address.split(":")))
        connection.settimeout(patience_s)
        return connection

    with connect(0.2) as plain, contextlib.suppress(OSError):
        plain.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        if plain.recv(100).startswith(b"HTTP"):
            print(address, "speaks HTTP")
    for context in ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), OTHER_KEY:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        # Dask speaks first to a client that it has let in.
        with contextlib.suppress(OSError), context.wrap_socket(connect(0.5)) as secure:
            if secure.recv(1):
                print(address, "speaks Dask")


OTHER_KEY = SharedKey(fresh_pem()).get_connection_args("client")["ssl_context"]
zeromq = zmq.Context()
plain, keyed = zeromq.socket(zmq.SUB), zeromq.socket(zmq.SUB)
keyed.curve_serverkey = zmq.curve_keypair()[0]
keyed.curve_publickey, keyed.curve_secretkey = zmq.curve_keypair()
for address in sys.argv[1:]:
    web_and_tls(address)
    for subscriber in plain, keyed:
        subscriber.subscribe(b"")
        subscriber.connect(f"tcp://{address}")
print("connected", flush=True)
sys.stdin.read()
for subscriber in plain, keyed:
    if subscriber.poll(0):
        print("received", subscriber.recv())
zeromq.destroy(linger=0)
