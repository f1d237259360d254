"""Checks that do not depend on whoever holds the repository: reruns, --since and timestamps."""

import base64
import json
import shutil
import subprocess
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from asn1crypto import core, tsp
from builder import ENVIRONMENT, IMPORTED, RUN, RUNNER, TABLE, Lab, disclosed
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def test_a_rerun_finds_a_forgery_that_every_hash_agrees_with(frozen):
    frozen.judge("pilot", ACCURACY="0.99")  # not what the frozen runner gives
    assert frozen.gate("audit", "--require", "pilot")["ok"]
    status, output, errors = frozen.attempt("audit", "--rerun", "1", "--json")
    (violation,) = json.loads(output)["violations"]
    assert status == 3 and violation["code"] == "rerun-mismatch" and "has acc = 0.99" in violation["message"]
    assert errors.startswith("--rerun will now run this study's own code")
    frozen.gate("note", "a", "The environment was wrong.", "--acknowledge", violation["id"])
    assert frozen.gate("audit", "--rerun", "all", "--require", "pilot", status=4)["ok"]


def test_a_rerun_uses_the_frozen_code_after_a_squash_and_a_rewrite(lab, tmp_path):
    runner = RUNNER.replace("exec(", "metrics['acc'] = float(open('lib/value').read())\nexec(")
    lab.draft(files={"code/train.py": runner, "lib/value": "0.8"}).gate("freeze")
    lab.judge("pilot")
    lab.gate("withdraw", "--reason", "Done.")
    lab.save({"code/train.py": "raise SystemExit(1)", "lib/value": "0.1"}).git("reset", "--quiet", "--soft", "HEAD~6")
    clone = lab.save().clone(tmp_path / "clone")
    before = sorted(clone.path.rglob("*"))
    assert "2 records of a/pilot, run again" in clone.gate("audit", "--rerun", "all")["verified"][-1]
    assert sorted(clone.path.rglob("*")) == before


@pytest.mark.parametrize(("accuracy", "status"), [("0.905", 0), ("0.92", 3)])
def test_a_declared_tolerance(lab, accuracy, status):
    lab.freeze("rerun_tolerance = 0.01\n" + RUN).judge("pilot")
    assert lab.gate("audit", "--rerun", "all", status=status, ACCURACY=accuracy)["ok"] == (status == 0)


def test_a_rerun_that_cannot_run_proves_nothing(passed):
    audit = passed.gate("audit", "--rerun", "1", status=4, HOOK="raise SystemExit('no GPU')")
    assert audit["ok"] and "no GPU" in audit["unmet"][0]


def test_since_finds_history_that_was_rewritten(failed, tmp_path):
    seen = failed.git("rev-parse", "HEAD")
    reviewer, author = failed.clone(tmp_path / "reviewer"), failed.clone(tmp_path / "author")
    assert reviewer.gate("audit", "--since", "HEAD~1")["ok"]
    author.git("remote", "remove", "origin")
    author.git("reset", "--quiet", "--hard", "HEAD~3")
    for stage in ("", "pilot"):
        if stage:
            author.judge(stage)
        reviewer.git("fetch", "--quiet", author.path.as_uri(), "main")
        reviewer.git("reset", "--quiet", "--hard", "FETCH_HEAD")
        reviewer.git("remote", "remove", "origin", check=False)
        assert reviewer.gate("audit")["ok"]
        assert reviewer.violations("--since", seen) == {"evidence-made-twice" if stage else "evidence-removed"}
    assert reviewer.refusal("audit", "--since=--output=x", status=2) == "usage"


def test_since_finds_a_failure_left_behind_by_a_move_under_a_new_id(failed):
    seen = failed.git("rev-parse", "HEAD")
    failed.git("rm", "--quiet", "-r", "gates", "protocols")
    moved = Lab(failed / "new").freeze(name="b", files={"code/train.py": "# Another script.\n"})
    assert disclosed(moved.gate("audit")) == {"other-study"}
    assert "evidence-removed" in moved.violations("--since", seen)


def certificate(name, key, issuer, issuer_key, seconds):
    def named(text):
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

    now = datetime.now(UTC)
    made = x509.CertificateBuilder(
        named(issuer),
        named(name),
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(days=2),
        now + timedelta(seconds=seconds),
    )
    usage = (
        x509.BasicConstraints(True, None)
        if name == issuer
        else x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.TIME_STAMPING])
    )
    return (
        made.add_extension(usage, critical=True)
        .sign(issuer_key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )


class Authority(HTTPServer):
    """`openssl ts` behind a loopback server."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.up, self.queries = folder, True, []
        self.status = 200
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.root = certificate("Test root", self.key, "Test root", self.key, 86400)
        self.renew(86400)
        settings = "serial = serial\nsigner_cert = tsa.pem\nsigner_key = tsa.key\nsigner_digest = sha256\n"
        (folder / "tsa.cnf").write_text(
            f"[tsa]\ndefault_tsa = t\n[t]\n{settings}default_policy = 1.2.3.4\ndigests = sha256\n"
        )
        super().__init__(("127.0.0.1", 0), Answer)
        self.line = f'timestamp = {{ url = "http://127.0.0.1:{self.server_port}/", root = "root.pem" }}\n'

    def renew(self, seconds):
        key = ec.generate_private_key(ec.SECP256R1())
        (self.folder / "tsa.pem").write_bytes(
            certificate("Test signer of timestamps", key, "Test root", self.key, seconds)
        )
        pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        (self.folder / "tsa.key").write_bytes(pem)

    def leaf_first(self):
        """Sends the root too, after the signer's certificate, where DER's order would have it before."""
        (self.folder / "chain.pem").write_bytes(self.root)
        with (self.folder / "tsa.cnf").open("a") as settings:
            settings.write("certs = chain.pem\n")
        reply = self.reply

        def unsorted(query):
            answer = reply(query)
            sent = [
                each.dump() for each in tsp.TimeStampResp.load(answer)["time_stamp_token"]["content"]["certificates"]
            ]
            leaf_first = sorted(sent, key=lambda certificate: b"Test signer" not in certificate)
            assert leaf_first != sorted(sent)
            return answer.replace(b"".join(sent), b"".join(leaf_first))

        self.reply = unsorted

    def reply(self, query):
        self.queries.append(query)
        (self.folder / "query").write_bytes(query)
        words = ["openssl", "ts", "-reply", "-config", "tsa.cnf", "-queryfile", "query"]
        return subprocess.run(words, cwd=self.folder, capture_output=True, check=True).stdout


class Answer(BaseHTTPRequestHandler):
    def do_POST(self):
        query = self.rfile.read(int(self.headers["Content-Length"]))
        body = self.server.reply(query) if self.server.up else b""
        self.send_response(self.server.status if self.server.up else 503)
        if 300 <= self.server.status < 400:
            self.send_header("Location", "/moved")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def authority(tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    monkeypatch.setitem(ENVIRONMENT, "no_proxy", "127.0.0.1")
    with Authority(tmp_path / "authority") as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def stamped(lab, authority):
    return lab.freeze(authority.line + IMPORTED, files={"root.pem": authority.root}).put({"out/pilot.csv": TABLE})


def test_times_are_proven_offline_and_only_hashes_leave(lab, authority, tmp_path):
    stamped(lab, authority).gate("check", "pilot")
    authority.up = False
    clone = lab.clone(tmp_path / "clone", "--config", "core.autocrlf=true")
    audit = clone.gate("audit")
    assert {proof["file"] for proof in audit["timestamps"]} == {"gates/a/lock.json", "gates/a/pilot.json"}
    assert disclosed(audit) == {"imported"} and "CN=Test root" in clone.text("audit")
    assert [len(query) < 100 for query in authority.queries] == [True, True]


def test_an_authority_that_is_down_loses_no_verdict(lab, authority):
    stamped(lab, authority)
    authority.up = False
    assert "gate timestamp a" in lab.text("check", "pilot")
    assert "no-timestamp" in disclosed(lab.gate("audit")) and lab.refusal("timestamp", status=4) == "no-timestamp"
    authority.up = True
    assert lab.gate("timestamp")["stamped"] == ["gates/a/pilot.json"]
    assert "no-timestamp" not in disclosed(lab.gate("audit"))


def test_a_certificate_that_has_expired_since_still_proves_the_time(lab, authority):
    lab.draft(authority.line + IMPORTED, files={"root.pem": authority.root})
    authority.up = False
    lab.gate("freeze")
    assert lab.gate("status")["next"] == "gate timestamp a"
    authority.up, reply = True, authority.reply
    authority.reply = lambda query: authority.renew(2) or reply(query)
    lab.gate("timestamp")
    time.sleep(3)
    assert len(lab.gate("audit")["timestamps"]) == 1


@pytest.mark.parametrize("fault", ["expired", "wrong root"])
def test_a_token_that_does_not_verify_stops_the_freeze(lab, authority, fault):
    if fault == "expired":
        authority.renew(-3600)
    else:
        authority.root = certificate(
            "Test root", key := ec.generate_private_key(ec.SECP256R1()), "Test root", key, 86400
        )
    lab.draft(authority.line + IMPORTED, files={"root.pem": authority.root})
    assert "does not lead to the root" in lab.text("freeze", status=2) and not (lab / "gates").exists()


@pytest.mark.parametrize("garbage", [False, True])
def test_a_token_for_another_file(lab, authority, garbage):
    stamped(lab, authority)
    authority.up = False
    lab.gate("check", "pilot")
    token = json.loads(next((lab / "gates/a/timestamps").iterdir()).read_text()) | {"of": "gates/a/pilot.json"}
    token |= {"token": base64.b64encode(b"\x30\x03abc").decode()} if garbage else {}
    assert lab.save({"gates/a/timestamps/0123.json": json.dumps(token)}).violations() == {"false-timestamp"}


def test_a_chain_that_comes_leaf_first(lab, authority):
    authority.leaf_first()
    stamped(lab, authority).gate("check", "pilot")
    assert len(lab.gate("audit")["timestamps"]) == 2


def rejection(failure):
    status = tsp.PKIStatusInfo({"status": "rejection", "fail_info": {failure}}).dump()
    return core.Sequence(contents=status).dump()


@pytest.mark.parametrize(
    ("status", "answer", "words"),
    [
        (404, b"", "gave HTTP error 404"),
        (301, b"", "redirects to /moved"),
        (200, b"<html>Welcome</html>", "no timestamp"),
        (200, rejection("bad_alg"), "did not grant the request (bad_alg)"),
    ],
)
def test_a_dead_address_is_not_frozen(lab, authority, status, answer, words):
    authority.status, authority.reply = status, lambda _: answer
    error = lab.draft(authority.line + IMPORTED, files={"root.pem": authority.root}).gate("freeze", status=2)["error"]
    assert error["code"] == "invalid-authority" and words in error["message"] and not (lab / "gates").exists()


@pytest.mark.parametrize(("status", "answer"), [(429, b""), (200, rejection("system_failure"))])
def test_a_passing_failure_stops_no_freeze(lab, authority, status, answer):
    authority.status, authority.reply = status, lambda _: answer
    lab.draft(authority.line + IMPORTED, files={"root.pem": authority.root})
    assert "gate timestamp a" in lab.text("freeze")


def test_a_root_that_is_no_certificate_is_found_before_the_freeze(lab, authority):
    assert lab.draft(authority.line + IMPORTED, files={"root.pem": "?"}).refusal("freeze", status=2) == "invalid-root"


def test_a_rerun_never_uses_code_that_came_after_the_freeze(lab, tmp_path):
    runner = RUNNER.replace("exec(", "metrics['acc'] = float(open('value').read())\nexec(")
    lab.freeze(files={"code/train.py": runner, "value": "0.8"}).judge("pilot")
    lab.save({"value": "0.80"}).git("reset", "--quiet", "--soft", "HEAD~6")
    audit = lab.save().clone(tmp_path / "clone").gate("audit", "--rerun", "1", status=4)
    assert audit["ok"] and "the frozen value is in no commit" in audit["unmet"][0]
