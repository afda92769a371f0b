"""Serves a validator: params, limits, health, TLS and shutdown. It holds no policy."""

import argparse
import json
import re
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import grpc

from admitgate.backend.v1 import backend_pb2 as pb
from admitgate.backend.v1 import backend_pb2_grpc as rpc

MAX_MESSAGE_BYTES = 128 << 20  # the contract's limit; gRPC's default is 4 MiB
DRAIN_SECONDS = 20  # within the 30 s that a Pod has by default
SERVING = b"\x08\x01"  # an encoded grpc.health.v1.HealthCheckResponse, which saves a dependency

Object = dict[str, Any]


class Policy(Protocol):
    """What a backend does with one set of params."""

    def describe(self) -> pb.DescribeResponse: ...

    def validate(self, request: pb.Request) -> pb.Verdict: ...


# Makes a policy from params, or refuses them with a ValueError. It runs on every call.
Setup = Callable[[Object], Policy]


def decode(data: bytes) -> Object:
    """Reads an object, which is empty if there is none. Python's integers are exact."""
    value = json.loads(data or b"{}")
    if not isinstance(value, dict):
        raise ValueError("must be a JSON object")
    return value


def allow() -> pb.Verdict:
    return pb.Verdict(allow=pb.Allow())


def invalid(request: pb.Request, field: str, message: str) -> pb.Verdict:
    """Denies with 422 Invalid, and the details that kubectl prints."""
    cause = pb.StatusCause(reason="FieldValueInvalid", field=field, message=message)
    details = pb.StatusDetails(name=request.name, group=request.kind.group, kind=request.kind.kind, causes=[cause])
    return pb.Verdict(deny=pb.Deny(code=422, reason="Invalid", message=f"{field}: {message}", details=details))


def log(msg: str, **fields: str) -> None:
    print(json.dumps({"msg": msg, **fields}), file=sys.stderr, flush=True)


class Service:
    """BackendService and ValidatorService."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def bind(self, params: bytes, context: grpc.ServicerContext) -> Policy:
        try:
            return self.setup(decode(params))
        except ValueError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"params: {error}")
            raise

    def Describe(self, call: pb.DescribeRequest, context: grpc.ServicerContext) -> pb.DescribeResponse:
        return self.bind(call.params, context).describe()

    def Validate(self, call: pb.ValidateRequest, context: grpc.ServicerContext) -> pb.ValidateResponse:
        policy = self.bind(call.params, context)
        try:
            return pb.ValidateResponse(verdict=policy.validate(call.request))
        except Exception as error:
            # gRPC would log the exception's text, which may quote an object.
            log("the policy failed", type=type(error).__name__, stack="".join(traceback.format_tb(error.__traceback__)))
            context.abort(grpc.StatusCode.INTERNAL, "the policy failed; the backend's log has the stack")
            raise


def read_pem(path: Path) -> bytes:
    """Refuses a half-written file, whose first blocks gRPC would take for the whole."""
    data = path.read_bytes()
    if not re.search(rb"-----END [A-Z ]+-----(?!.*-----)", data, re.DOTALL):
        raise ValueError(f"{path} does not end with a whole PEM block")
    return data


def follow_tls_files(cert: Path, key: Path, client_ca: Path | None) -> grpc.ServerCredentials:
    """Reads the files now and for each new connection, and keeps the last good ones."""

    def read() -> tuple[list[tuple[bytes, bytes]], bytes | None]:
        return [(read_pem(key), read_pem(cert))], read_pem(client_ca) if client_ca else None

    files, fault = read(), ""

    def fetch() -> grpc.ServerCertificateConfiguration | None:
        nonlocal files, fault
        try:
            before, files, fault = files, read(), ""
        except (OSError, ValueError) as error:
            if fault != str(error):
                log("keeping the last good TLS files", error=(fault := str(error)))
            return None
        # If the key does not match the certificate, gRPC logs that and keeps what it has.
        return None if files == before else grpc.ssl_server_certificate_configuration(*files)

    initial = grpc.ssl_server_certificate_configuration(*files)
    return grpc.dynamic_ssl_server_credentials(initial, fetch, require_client_authentication=bool(client_ca))


def listen(server: grpc.Server) -> str:
    """Binds the server as the command line says, and returns its address."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--listen", default="[::]:9000", help="address to serve gRPC on")
    parser.add_argument("--plaintext", action="store_true", help="serve without TLS")
    parser.add_argument("--tls-cert-file", type=Path, help="PEM file with the serving certificate")
    parser.add_argument("--tls-key-file", type=Path, help="PEM file with its private key")
    parser.add_argument("--tls-client-ca-file", type=Path, help="require a client certificate from these CAs")
    flags = parser.parse_args()
    cert, key, client_ca = flags.tls_cert_file, flags.tls_key_file, flags.tls_client_ca_file
    try:
        if flags.plaintext and not (cert or key or client_ca):
            port = server.add_insecure_port(flags.listen)
        elif cert and key and not flags.plaintext:
            port = server.add_secure_port(flags.listen, follow_tls_files(cert, key, client_ca))
        else:
            parser.error("give either --plaintext, or both --tls-cert-file and --tls-key-file")
    except (OSError, RuntimeError, ValueError) as error:
        parser.error(str(error))
    return f"{flags.listen.rpartition(':')[0]}:{port}"


def serve(setup: Setup) -> None:
    """Serves until SIGTERM or an interrupt, then lets running calls end."""
    options = [
        ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
        ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
        ("grpc.so_reuseport", 0),  # or a second process would share the port without a word
    ]
    server = grpc.server(ThreadPoolExecutor(max_workers=16), options=options)
    service = Service(setup)
    rpc.add_BackendServiceServicer_to_server(service, server)
    rpc.add_ValidatorServiceServicer_to_server(service, server)
    health = {"Check": grpc.unary_unary_rpc_method_handler(lambda *_: SERVING)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("grpc.health.v1.Health", health)])

    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    address = listen(server)
    server.start()
    log("listening", address=address)
    stop.wait()
    log("draining")
    server.stop(DRAIN_SECONDS).wait()
