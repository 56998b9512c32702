import pytest

from npumigrate.source.encoding import decode_source


@pytest.mark.parametrize(
    ("text", "written_as", "read_as", "declared"),
    [
        ("", "utf-8", "utf-8", False),
        ("# 训练\n", "utf-8", "utf-8", False),
        ("# 训练\n", "gbk", "gb18030", False),
        ("# -*- coding: UTF-8 -*-\n", "utf-8", "utf-8", True),
        ("# coding: utf-8-sig\n", "utf-8", "utf-8", True),
        ("# coding: utf-8\n# 训练\n", "gbk", "gb18030", False),
        ("# 训练\r\n# coding=gbk 训练\r\n", "gbk", "gbk", True),
        ("#!/bin/python\r# coding: latin-1\r# é", "latin-1", "iso8859-1", True),
        ("x = 1  # coding: utf-8\n", "utf-8", "utf-8", False),
        ("x = 1\n# coding: gbk\n", "utf-8", "utf-8", False),
        ("#\r#\r# coding: gbk\r", "utf-8", "utf-8", False),
        ("# coding: nonsense\n", "utf-8", "utf-8", False),
        ("# coding: utf-16\n", "utf-8", "utf-8", False),
        ("# coding: rot13\n", "utf-8", "utf-8", False),
        ("# coding: gbk\n# 训练\n", "utf-8-sig", "utf-8", True),
    ],
)
def test_the_encoding_is_found_and_gives_the_same_bytes_back(text, written_as, read_as, declared):
    data = text.encode(written_as)
    decoded, encoding = decode_source(data)
    assert (decoded, encoding.codec, encoding.declared) == (text, read_as, declared)
    assert encoding.encode(decoded) == data


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
def test_utf16_keeps_its_byte_order(codec):
    data = "\ufeff# 训练\r\n".encode(codec)
    decoded, encoding = decode_source(data)
    assert (decoded, encoding.encode(decoded)) == ("# 训练\r\n", data)
