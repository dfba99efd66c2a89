"""Takes a connector through its life with kafka-connect-py. Arguments: URL, NAME:TOKEN, config."""
import json
import sys
import time

from kafka_connect import KafkaConnect

connect = KafkaConnect(url=sys.argv[1], auth=sys.argv[2])
config = json.loads(sys.argv[3])
name = config["name"]


def reach(state, tasks):
    deadline = time.monotonic() + 90
    while True:
        status = connect.get_connector_status(name)
        if (status["connector"]["state"], [t["state"] for t in status["tasks"]]) == (state, tasks):
            return
        assert time.monotonic() < deadline, status
        time.sleep(0.05)


assert connect.get_cluster_info()["version"] == "4.1.0"
plugin = connect.list_connector_plugins()[0]["class"]
assert connect.validate_connector_config(plugin, config)["error_count"] == 0
assert connect.validate_connector_config(plugin, {**config, "topics": "absent"})["error_count"] == 1

assert connect.create_connector({"name": name, "config": config})["config"] == config
reach("RUNNING", ["RUNNING"])
assert connect.list_connectors() == [name]
assert list(connect.list_connectors(expand="status", state="running")) == [name]
assert connect.get_connector(name)["type"] == "sink"
assert connect.list_connector_tasks(name)[0]["id"] == {"connector": name, "task": 0}
assert connect.get_connector_task_status(name, 0)["state"] == "RUNNING"
assert connect.list_connector_topics(name) == {name: {"topics": [config["topics"]]}}
connect.reset_connector_topics(name)

config["tasks.max"] = "2"
connect.update_connector(name, config)
assert connect.get_connector_config(name) == config
assert connect.restart_connector(name, include_tasks=True)["connector"]["state"] == "RESTARTING"
connect.restart_connector_task(name, 0)

connect.pause_connector(name)
reach("PAUSED", ["PAUSED"])
connect.stop_connector(name)
reach("STOPPED", [])
connect.resume_connector(name)
reach("RUNNING", ["RUNNING"])
connect.delete_connector(name)
assert connect.list_connectors() == []
