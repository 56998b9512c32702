import json

from migrating import command, write_project

SCRIPT = "import functools\nimport tensorflow as tf\n\nsess = tf.Session()\nmake = functools.partial(tf.Session)\n"


def test_findings_and_failures(tmp_path):
    write_project(tmp_path, {"模型 a.py": SCRIPT, "bad.py": "def ("})
    printed = command(".", "--format=sarif", "--ignore=npu-import", cwd=tmp_path)
    log = json.loads(printed.output)
    (run,) = log["runs"]
    assert (printed.status, log["version"]) == (2, "2.1.0")
    places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    assert [result["level"] for result in run["results"]] == ["warning", "error"]
    assert [place["region"]["startLine"] for place in places] == [4, 5]
    assert {place["artifactLocation"]["uri"] for place in places} == {"%E6%A8%A1%E5%9E%8B%20a.py"}
    assert {run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] for result in run["results"]} == {"session"}
    (invocation,) = run["invocations"]
    assert invocation["executionSuccessful"] is False
    assert "syntax error" in invocation["toolExecutionNotifications"][0]["message"]["text"]
