"""A proxy on loopback in front of an MLflow server, as most shared servers have."""

import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace

from werkzeug import Request, Response
from werkzeug.serving import make_server


def too_large(request):
    return Response("<html>Request Entity Too Large</html>", 413)


def login_page(request):
    return Response("<html><form>Sign in</form></html>", mimetype="text/html")


def on_upload_of(name, rule):
    return lambda request: rule(request) if request.method == "PUT" and name in request.path else None


@contextmanager
def proxy_to(url, tls=False):
    """Its `rule` sees each request, and answers in the server's place unless it returns None."""
    proxy = SimpleNamespace(rule=lambda request: None, uploads=[])

    @Request.application
    def forward(request):
        body = request.get_data()
        if answer := proxy.rule(request):
            return answer
        if request.method == "PUT":
            proxy.uploads.append(request.path.rpartition("/artifacts/")[2])
        with closing(HTTPConnection(url.removeprefix("http://"))) as server:
            server.request(request.method, request.full_path, body, dict(request.headers))
            reply = server.getresponse()
            return Response(reply.read(), reply.status, content_type=reply.getheader("Content-Type"))

    server = make_server("127.0.0.1", 0, forward, threaded=True, ssl_context="adhoc" if tls else None)
    proxy.url = f"http{'s' * tls}://127.0.0.1:{server.port}"
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    try:
        yield proxy
    finally:
        server.shutdown()
