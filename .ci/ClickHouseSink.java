import java.util.*;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.sink.*;

/** A sink that drops its records, so that Kafka Connect takes the same requests as Millrace. */
public class ClickHouseSink extends SinkConnector {
    private Map<String, String> config;

    public String version() { return "1"; }
    public void start(Map<String, String> config) { this.config = config; }
    public void stop() {}
    public Class<? extends Task> taskClass() { return Drop.class; }
    public List<Map<String, String>> taskConfigs(int most) { return List.of(config); }

    public ConfigDef config() {
        return new ConfigDef().define("clickhouse.url", ConfigDef.Type.STRING, ConfigDef.Importance.HIGH, "Unused.");
    }

    public static class Drop extends SinkTask {
        public String version() { return "1"; }
        public void start(Map<String, String> config) {}
        public void put(Collection<SinkRecord> records) {}
        public void stop() {}
    }
}
