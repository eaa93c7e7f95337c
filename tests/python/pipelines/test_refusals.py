"""What the command line says about models and files that it cannot use."""

import http.server
import json
import os
import subprocess
import sys
import threading

import pytest
from pipeline_support import GPT2, TIMM, output_of, photograph

from graphkiln.pipelines.__main__ import main
from graphkiln.pipelines._hub import needed_files


class Hub(http.server.BaseHTTPRequestHandler):
    """Lists the files of owner/gated but serves none, and knows no other model."""

    def do_GET(self):
        is_gated = "owner/gated" in self.path
        listed = is_gated and self.path.startswith("/api/")
        body = json.dumps({"id": "owner/gated", "siblings": [{"rfilename": "config.json"}]} if listed else {})
        self.send_response(200 if listed else 401)
        self.send_header("X-Error-Code", "GatedRepo" if is_gated else "RepoNotFound")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body.encode())

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def test_gated_and_unknown_models(tmp_path):
    script = """
from graphkiln import FileError
from graphkiln.pipelines._hub import locate
for name in ("owner/gated", "owner/unknown", "./no/such/folder"):
    try:
        locate(name)
    except FileError as error:
        print(error)
"""
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        local = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_TOKEN": "",
        }
        local |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | local, text=True)
        server.shutdown()
    gated, unknown, missing = output.splitlines()
    assert "is gated: accept its terms at https://huggingface.co/owner/gated, then sign in" in gated
    assert "neither a folder nor a model on the hub: check the spelling" in unknown
    assert "there is no folder './no/such/folder'" in missing


def test_only_one_set_of_weights_is_fetched():
    listing = ["model_index.json", "all.ckpt", "all.safetensors", "unet/config.json", "other/config.json"]
    listing += [f"unet/diffusion_pytorch_model.{end}" for end in ("bin", "fp16.safetensors", "safetensors")]
    wanted = ["model_index.json", "unet/config.json", "unet/diffusion_pytorch_model.safetensors"]
    assert needed_files(listing, ["unet"]) == wanted


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("classify nowhere notes.txt", "Give a PNG, JPEG"),
        ("classify nowhere cut.png", "it is damaged"),
        ("detect nowhere absent.png", "check the path"),
        ("detect nowhere cat.png -o absent/out.png", "a folder that exists"),
        ("draw nowhere kiln -o out", "end it in .png"),
        ("transcribe nowhere notes.txt", "Give a WAV, FLAC"),
        ("transcribe nowhere cat.png", "has no sound track"),
        ("answer nowhere Why? --context-file cat.png", "save it as UTF-8"),
        ("generate notes.txt Hello", "give the folder"),
        ("generate . Hello", "has no config.json"),
        (f"draw {GPT2} kiln", "not a model for `draw`"),
        (f"classify {GPT2} cat.png", "not a model for `classify`"),
        (f"answer {GPT2} Why? Because.", "trained for `answer`"),
        (f"detect {TIMM} cat.png", "not a model for `detect`"),
    ],
)
def test_a_bad_file_or_the_wrong_kind_of_model(line, remedy, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    photograph("chelsea").resize((32, 32)).save("cat.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cat.png").read_bytes()[:500])
    (tmp_path / "notes.txt").write_text("Neither sight nor sound.")
    assert remedy in output_of(main, capsys, *line.split(), "--cpu", code=1)
    assert len(list(tmp_path.iterdir())) == 3


def test_a_model_saved_without_its_tokenizer(tmp_path, capsys):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    assert "has no tokenizer.json: save" in output_of(
        main, capsys, "generate", tmp_path, "Hi", "--cpu", code=1
    )


def test_the_gpu_is_never_silently_replaced(no_gpu, capsys):
    assert "the gpu target cannot run here" in output_of(
        main, capsys, "generate", GPT2, "Hi", "--gpu", code=1
    )


def test_without_the_extra_it_is_named():
    script = "import sys, runpy; sys.modules['transformers'] = None; "
    script += "runpy.run_module('graphkiln.pipelines', run_name='__main__')"
    done = subprocess.run(
        [sys.executable, "-c", script, "answer", "m", "q", "c"], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr.endswith("transformers, which comes with: pip install 'graphkiln[pipelines]'\n")
