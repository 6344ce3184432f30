import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import org.apache.storm.Config;
import org.apache.storm.StormSubmitter;
import org.apache.storm.generated.KillOptions;
import org.apache.storm.utils.NimbusClient;
import org.apache.storm.utils.Utils;

/** Submits the topology that an order asks for, waits for its report, and removes it. */
public final class Submit {
    private static final int PATIENCE_SECONDS = 180;

    public static void main(String[] args) throws Exception {
        Order order = new ObjectMapper().readValue(new File(args[0]), Order.class);
        String name = order.workload + "-" + ProcessHandle.current().pid();
        StormSubmitter.submitTopology(name, config(order), Jobs.build(order).createTopology());

        Path report = Path.of(order.report);
        Instant deadline = Instant.now().plusSeconds(PATIENCE_SECONDS);
        while (!Files.exists(report) && Instant.now().isBefore(deadline)) {
            Thread.sleep(50);
        }
        try (NimbusClient nimbus = NimbusClient.Builder.withConf(Utils.readStormConfig()).build()) {
            KillOptions now = new KillOptions();
            now.set_wait_secs(0);
            nimbus.getClient().killTopologyWithOpts(name, now);
        }
        if (!Files.exists(report)) {
            throw new IllegalStateException(name + " did not finish; see the Supervisors' logs");
        }
        // Whatever is timed next must not share the cores with this worker.
        long worker = Long.parseLong(Files.readString(Path.of(order.report + ".pid")));
        ProcessHandle.of(worker).ifPresent(process -> process.onExit().join());
    }

    private static Config config(Order order) {
        Config config = new Config();
        config.setNumWorkers(1);
        config.setNumAckers(order.acked ? 1 : 0);
        config.setNumEventLoggers(0);
        config.setStatsSampleRate(0.0001);
        config.put(Config.TOPOLOGY_DISABLE_LOADAWARE_MESSAGING, true);
        config.put(Config.TOPOLOGY_WORKER_CHILDOPTS, "-Xms4g -Xmx4g -XX:+UseParallelGC -XX:+UseTransparentHugePages");
        if (order.acked) {
            config.setMaxSpoutPending(2000);
        }
        if (!order.workload.equals("latency")) {
            boolean large = order.workload.equals("word-count") && !order.acked;
            config.put(Config.TOPOLOGY_PRODUCER_BATCH_SIZE, large ? 1000 : 100);
        }
        return config;
    }
}
