"""Registering storages, and who may name what in them."""

import json
import os
import socket

import pytest

from trainshed.spec.catalog import StorageSpec
from trainshed.spec.errors import InvalidInput
from trainshed.storage.nfs import mount_source, require_export
from trainshed.storage.s3 import BucketStore, client_config
from trainshed.storage.store import Place, read_parts


def test_keys_go_in_by_standard_input_and_never_come_out(site, bucket):
    keys = bucket.minio.keys
    options = ["--bucket", bucket.name, "--endpoint", bucket.minio.endpoint, "--access-key", keys["access_key"]]
    created = site.json("storage", "create", bucket.name, *options, input=keys["secret_key"] + "\n")
    assert (created["type"], created["read_only"]) == ("s3", True)
    changed = site.client.storages.update(bucket.name, prefix="team/")  # which is tried with the stored keys
    assert changed.prefix == "team"
    site.client.storages.update(bucket.name, **keys)
    shown = [json.dumps(created), repr(changed), repr(site.client.audit.list()), site.database_text()]
    assert not [key for key in keys.values() for text in shown if key in text]
    site.client.storages.delete(bucket.name)


def test_what_is_wrong_is_named_at_registration(site, bucket, tmp_path):
    secret = bucket.minio.keys["secret_key"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for wrong, words in [
            ({"bucket": "absent"}, "bucket: there is no bucket 'absent'"),
            ({"secret_key": secret + "x"}, "refuses the secret key"),
            ({"access_key": "somebody"}, "refuses the access key"),
            ({"access_key": None, "secret_key": None}, "set `anonymous`"),
            ({"access_key": None, "secret_key": None, "anonymous": True}, "anonymous access .* may not list"),
            ({"secret_key": [secret]}, "secret_key: is not one line"),
            ({"secret_key": secret + "\0"}, "secret_key: is not one line"),
            ({"secretkey": secret + "\0"}, "Did you mean 'secret_key'"),
            ({"endpoint": f"http://me:{secret}@127.0.0.1"}, "is not an endpoint"),
            ({"endpoint": f"http://127.0.0.1:{closed.getsockname()[1]}"}, "endpoint: .*Connection refused"),
            ({"endpoint": "http://127.0.0.1:99999"}, "is not an endpoint"),
            ({"endpoint": None}, "endpoint: is required"),
            ({"prefix": "a/../b"}, "prefix: .*'..'"),
            ({"path": str(tmp_path)}, "either `path`"),
        ]:
            with pytest.raises(InvalidInput, match=words) as refusal:
                bucket.register(site, **wrong)
            assert secret not in refusal.value.message
    assert bucket.name not in [storage.name for storage in site.client.storages.list().items]


def test_a_public_storage_cannot_hold_a_tenants_own(site, bucket):
    bucket.register(site, prefix="team")
    with pytest.raises(InvalidInput, match="other tenants could read it"):
        site.client.storages.create("around", **bucket.settings)
    assert site.client.storages.create(f"{bucket.name}-2", prefix="team2", **bucket.settings).read_only


def test_an_export_must_be_mounted(site, tmp_path):
    with pytest.raises(InvalidInput, match=r"export: the NFS export files\.test:/lab is not mounted"):
        site.client.storages.create("nfs", path=str(tmp_path), export="files.test:/lab")
    # No NFS server can run here, so /proc stands in for a folder that has the right thing mounted.
    descriptor = os.open("/proc", os.O_PATH)
    assert mount_source(descriptor) in ("proc", "none")
    require_export(mount_source(descriptor) + "/", "/proc", descriptor)
    os.close(descriptor)


def test_the_servers_own_aws_variables_are_not_used(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "the operator's")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", bucket.minio.endpoint + "/elsewhere")
    bucket.put({"data/a": "mine", "data2/b": "another folder"})
    place = Place(BucketStore(StorageSpec(name="s", **bucket.settings)), "data", "")
    assert {place.name_of(item): b"".join(read_parts(place.store, item)) for item in place.items()} == {"a": b"mine"}


def test_virtual_addressing_puts_the_bucket_in_the_host_name():
    spec = StorageSpec(name="s", bucket="lab", endpoint="https://obs.test", addressing="virtual", anonymous=True)
    config = client_config(spec)
    assert (config["endpoint"], config["skip_signature"]) == ("https://lab.obs.test", True)
