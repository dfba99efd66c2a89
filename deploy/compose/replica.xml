<clickhouse>
  <zookeeper>
    <node>
      <host>keeper</host>
      <port>9181</port>
    </node>
  </zookeeper>
  <interserver_http_host from_env="REPLICA"/>
  <macros>
    <shard>1</shard>
    <replica from_env="REPLICA"/>
  </macros>
</clickhouse>
