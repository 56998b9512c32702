"""Runs a script as a ModelArts job. Only `service` and `storage` import Huawei's SDKs."""
