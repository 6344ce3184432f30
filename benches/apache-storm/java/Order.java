import java.io.Serializable;
import java.util.HashMap;

/** What to run, as the Rust launcher writes it. Each workload sets only the fields it needs. */
public final class Order implements Serializable {
    public String workload;
    public boolean acked;
    /** The file to write the passes to. */
    public String report;
    /** The file of input lines. */
    public String lines;
    /** The number of tuples, where they are computed rather than read. */
    public int tuples;
    /** How many tuples of a latency pass are not timed. */
    public int warmUp;
    /** The campaign of each ad. */
    public HashMap<String, Long> campaigns;
}
