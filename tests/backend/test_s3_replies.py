"""Replies that no real server at hand gives."""

import re

import pytest

from tests.backend.driver import refusal
from tests.backend.mock import EMPTY_LISTING, error

ETAG = {"ETag": '"v1"'}


@pytest.fixture
def answering(mock, open_store):
    """answering(f) is a store whose server, once it is open, answers with f(request)."""

    def start(answer):
        server = mock(lambda _: (200, EMPTY_LISTING))
        store = open_store("s3://bucket", endpoint=server.endpoint)
        server.answer = answer
        return store

    return start


@pytest.mark.parametrize("reply", [
    (206, "0123", {**ETAG, "Content-Range": "bytes 0-3/10"}),
    (206, "45", {**ETAG, "Content-Range": "bytes 4-5/10"}),
    (206, "4567", ETAG),
    (206, "4567", {"Content-Range": "bytes 4-7/10"}),
    (206, "4567", {"ETag": '"v2"', "Content-Range": "bytes 4-7/10"}),
    (200, "<html>Please log in to use this network</html>"),
    (302, "", {"Location": "/elsewhere"}),
    (404, "<html>Not Found</html>"),
], ids=["other range", "short range", "no range", "no etag", "other etag", "web page", "redirect", "foreign 404"])
def test_no_byte_of_a_doubtful_reply_reaches_the_sink(answering, reply):
    store = answering(lambda _: reply)
    assert refusal(store.get, "f", 4, 4, etag="v1", timeout_ms=1).code != "NOT_FOUND"
    assert store.received() == b""


def test_a_listing_that_does_not_advance_ends(answering):
    store = answering(lambda _: (200, "<ListBucketResult><IsTruncated>true</IsTruncated>"
                                      "<NextContinuationToken>same</NextContinuationToken></ListBucketResult>"))
    assert "does not advance" in refusal(store.keys, timeout_ms=1).message


def test_uploads_and_their_parts_are_paged(answering):
    def page(root, entries, markers):
        return 200, f"<{root}><IsTruncated>{str(bool(markers)).lower()}</IsTruncated>{markers}{entries}</{root}>"

    def answer(request):
        if "uploadId=" in request.target:
            more = "part-number-marker=1&" not in request.target
            return page("ListPartsResult", "<Part><Size>7</Size></Part>",
                        "<NextPartNumberMarker>1</NextPartNumberMarker>" * more)
        more = "key-marker=t%2Fa&prefix=t%2F&upload-id-marker=1&" not in request.target
        return page("ListMultipartUploadsResult", f"<Upload><Key>t/a</Key><UploadId>{2 - more}</UploadId></Upload>",
                    "<NextKeyMarker>t/a</NextKeyMarker><NextUploadIdMarker>1</NextUploadIdMarker>" * more)

    items = answering(answer).items("uploads", "t/", with_sizes=True)
    assert [(item["id"], item["size"]) for item in items] == [("1", 14), ("2", 14)]


def deleting(objects, refuse_batch=None, refuse_single=None):
    """A server that holds {key: ETag} and follows S3's reference, or answers any condition with a refusal."""

    def delete(key, etag):
        if etag and key not in objects:
            return "NoSuchKey"
        if etag and etag.strip('"') != objects[key]:
            return "PreconditionFailed"
        objects.pop(key, None)
        return None

    def answer(request):
        key, etag = request.path.rpartition("/")[2], request.headers.get("if-match")
        if request.method == "HEAD":
            return (200, "", {"ETag": f'"{objects[key]}"'}) if key in objects else (404, "")
        if request.method == "DELETE":
            if etag and refuse_single:
                return refuse_single
            code = delete(key, etag)
            return error(404 if code == "NoSuchKey" else 412, code) if code else (204, "")
        if refuse_batch == "all":
            return error(501, "NotImplemented")
        if isinstance(refuse_batch, tuple) and b"<ETag>" in request.body:
            return refuse_batch
        entries = ""
        for key, etag in re.findall("<Key>(.*?)</Key>(?:<ETag>(.*?)</ETag>)?", request.body.decode()):
            code = refuse_batch if etag and refuse_batch else delete(key, etag)
            entries += (f"<Error><Key>{key}</Key><Code>{code}</Code></Error>" if code
                        else f"<Deleted><Key>{key}</Key></Deleted>")
        return 200, f"<DeleteResult>{entries}</DeleteResult>"

    return answer


@pytest.mark.parametrize("refuse_batch, refuse_single, honoured", [
    (None, None, True),
    ("all", None, True),
    ("NotImplemented", None, True),
    ("PreconditionFailed", None, True),
    ("all", error(412, "PreconditionFailed"), True),
    (error(501, "NotImplemented"), None, False),
    (error(400, "MalformedXML"), None, False),
    ("all", error(501, "NotImplemented"), False),
])
def test_conditional_deletes(answering, refuse_batch, refuse_single, honoured):
    objects = {"same": "v1", "changed": "v2", "any": "v3"}
    store = answering(deleting(objects, refuse_batch, refuse_single))
    results = store("delete", keys=["same", "changed", "gone", "any"], etags=["v1", "v1", "v1", None])
    assert results == ["NONE", "STALE" if honoured else "NONE", "NONE", "NONE"]
    assert objects == ({"changed": "v2"} if honoured else {})


def test_new_objects_get_the_options_and_others_keep_their_sources_encryption(mock, open_store):
    sse, storage = "x-amz-server-side-encryption", "x-amz-storage-class"
    key_id = f"{sse}-aws-kms-key-id"
    secret = {sse: "aws:kms", key_id: "theirs", storage: "GLACIER_IR"}

    def answer(request):
        if request.method == "HEAD":
            return 200, "", ETAG | (secret if "secret" in request.path else {})
        if request.method == "GET":
            return 200, "<Tagging><TagSet/></Tagging>" if "tagging" in request.target else EMPTY_LISTING
        return 200, '<Result><ETag>"v1"</ETag><UploadId>1</UploadId></Result>', ETAG

    def sent():
        return [server.requests[-1].headers.get(name) for name in (sse, key_id, storage)]

    server = mock(answer)
    store = open_store("s3://bucket", endpoint=server.endpoint, sse_kms_key_id="ours", storage_class="STANDARD_IA",
                       requester_pays=True)
    for op, fields in (("put", {"body": "x"}), ("begin", {}), ("copy", {})):
        store(op, key="k", source="secret", **fields)
        assert sent() == ["aws:kms", "theirs", "GLACIER_IR"]
        store(op, key="k", source="plain", **fields)
        assert sent() == ["aws:kms", "ours", None]
        if op != "copy":
            store(op, key="k", **fields)
            assert sent() == ["aws:kms", "ours", "STANDARD_IA"]
    store("part", key="k", upload="1", number=1, body="x")
    assert sent() == [None] * 3
    assert {request.headers.get("x-amz-request-payer") for request in server.requests} == {"requester"}
    refused = refusal(open_store, "s3://bucket", endpoint=server.endpoint, sse="AES256", sse_kms_key_id="k")
    assert refused.code == "USAGE"
