"""An object keeps its content type, metadata, tags and storage class, whatever the mount does to it."""

import json
import os

from tests.fs.write.helpers import MIB, commit_key, noise, rename2
from tests.support.delta_log import add, remove
from tests.support.waiting import wait_for

ATTRIBUTES = {"ContentType": "text/csv", "CacheControl": "no-store", "StorageClass": "REDUCED_REDUNDANCY",
              "Metadata": {"owner": "sales  team"}}
TAGS = [{"Key": "a b", "Value": "c=d+e"}]


def put(bucket, key, size):
    bucket.s3.put_object(Bucket=bucket.name, Key=key, Body=noise(size), Tagging="a%20b=c%3Dd%2Be", **ATTRIBUTES)


def assert_kept(bucket, key):
    head = bucket.s3.head_object(Bucket=bucket.name, Key=key)
    head["Metadata"] = {name.lower(): value for name, value in head["Metadata"].items() if name.lower() != "tarn-token"}
    assert {name: head.get(name) for name in ATTRIBUTES} == ATTRIBUTES, key
    assert bucket.s3.get_object_tagging(Bucket=bucket.name, Key=key)["TagSet"] == TAGS, key


def test_through_appends_renames_and_links(bucket, tarn):
    sizes = {"empty": 0, "small": 10, "large": 9 * MIB}
    for name, size in sizes.items():
        put(bucket, f"d/{name}", size)
    mount = tarn.mount(bucket.url)
    for name in sizes:
        path = mount / "d" / name
        with open(path, "ab", buffering=0) as file:
            file.write(b"1")
            os.fsync(file.fileno())
            file.write(b"2")
            os.rename(path, f"{path}.open")
            file.write(b"3")
        os.rename(f"{path}.open", f"{path}.plain")
        rename2(f"{path}.plain", f"{path}.exclusive")
        os.link(f"{path}.exclusive", path)
    os.rename(mount / "d", mount / "e")
    for name, size in sizes.items():
        assert bucket.get(f"e/{name}") == noise(size) + b"123"
        assert_kept(bucket, f"e/{name}")


def test_through_the_trash(bucket, tarn):
    sizes = {"small": 10, "large": 6 * MIB}
    for name, size in sizes.items():
        put(bucket, f"t/{name}", size)
    start = [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}},
             {"metaData": {"id": "1", "schemaString": "{}", "partitionColumns": [], "configuration": {}}}]
    for version, actions in enumerate([start + [add(*item) for item in sizes.items()], map(remove, sizes)]):
        bucket.put(commit_key(version), "\n".join(map(json.dumps, actions)).encode())
    wait_for(lambda: tarn.run("vacuum", f"{bucket.url}/t", "--retain", "0", "--force")
             and not bucket.keys() & {"t/small", "t/large"}, "the store's clock to pass the commit")
    tarn.run("undelete", f"{bucket.url}/t", "--for-version", "0")
    for name in sizes:
        assert_kept(bucket, f"t/{name}")


def test_a_new_object_gets_the_mounts_storage_class(bucket, tarn):
    mount = tarn.mount(bucket.url, "--storage-class", "REDUCED_REDUNDANCY")
    (mount / "a").write_bytes(b"x")
    assert bucket.s3.head_object(Bucket=bucket.name, Key="a")["StorageClass"] == "REDUCED_REDUNDANCY"
