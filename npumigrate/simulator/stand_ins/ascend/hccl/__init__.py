"""A stand-in for the Python API of HCCL. It is npumigrate's own, not Huawei's."""
