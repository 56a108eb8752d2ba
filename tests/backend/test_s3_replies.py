"""Replies that no real server at hand gives."""

import pytest

from tests.backend.driver import refusal
from tests.backend.mock import EMPTY_LISTING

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
