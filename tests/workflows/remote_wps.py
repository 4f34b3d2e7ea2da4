"""A real PyWPS on loopback: `remote_wps.py FOLDER` prints its address. It runs in the older environment."""

import sys
import time
from pathlib import Path

from pywps import FORMATS, ComplexOutput, LiteralInput, LiteralOutput, Process, Service, configuration
from pywps.app.exceptions import ProcessError
from werkzeug.middleware.shared_data import SharedDataMiddleware
from werkzeug.serving import make_server


def double(request, response):
    time.sleep(request.inputs["delay"][0].data)
    if (number := request.inputs["number"][0].data) < 0:
        raise ProcessError("the number is negative")
    response.outputs["twice"].data, response.outputs["report"].data = 2 * number, f"twice {number}"
    return response


folder = Path(sys.argv[1])
server = make_server("127.0.0.1", 0, None, threaded=True)
url = f"http://127.0.0.1:{server.server_port}"
inputs = [
    LiteralInput("number", "A number", data_type="integer"),
    LiteralInput("delay", "Seconds", data_type="float", default=0, min_occurs=0),
]
outputs = [
    LiteralOutput("twice", "Twice that", data_type="integer"),
    ComplexOutput("report", "A report", [FORMATS.TEXT]),
]
(folder / "pywps.cfg").write_text(
    f"[server]\nurl={url}/wps\noutputurl={url}/outputs\noutputpath={folder}\nworkdir={folder}\nparallelprocesses=-1\nmaxprocesses=-1\n"
    f"[logging]\nlevel=ERROR\nfile={folder}/log\ndatabase=sqlite:///{folder}/log.sqlite\n"
)
configuration.load_configuration(str(folder / "pywps.cfg"))
process = Process(
    double, "double", "Double", inputs=inputs, outputs=outputs, store_supported=True, status_supported=True
)
server.app = SharedDataMiddleware(
    Service([process], [str(folder / "pywps.cfg")]), {"/outputs": str(folder)}, cache=False
)
print(f"{url}/wps", flush=True)
server.serve_forever()
