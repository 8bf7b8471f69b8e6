import java.io.PrintWriter;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryOneTime;

/** The worker for Curator's mutex. worker.h describes the jobs. Its argument is HOST:PORT. */
public final class Worker {
    private static final long NS_PER_MS = 1_000_000;

    private record Job(String name, int clients, int threads, int locks, boolean async,
                       int waitMs, long warmUpNs, long measuredNs) {
        String path(int thread) {
            return "/" + name + "-" + thread % locks;
        }
    }

    private record Hold(long token, long askedNs, long beganNs, long endedNs) {}

    private static final class Mutex extends InterProcessMutex {
        private static final int SEQUENCE_DIGITS = 10;

        Mutex(CuratorFramework client, String path) {
            super(client, path);
        }

        /** The sequence number of the holder's node, from 1. */
        long token() {
            String node = getLockPath();
            return Long.parseLong(node.substring(node.length() - SEQUENCE_DIGITS)) + 1;
        }
    }

    private static List<Hold> cycle(Job job, Mutex mutex, long startNs, AtomicLong firstHoldNs)
        throws Exception {
        List<Hold> holds = new ArrayList<>();
        long endedNs;
        do {
            long askedNs = System.nanoTime() - startNs;
            mutex.acquire();
            long token = mutex.token();
            long beganNs = System.nanoTime() - startNs;
            firstHoldNs.compareAndSet(0, beganNs);
            if (beganNs - firstHoldNs.get() < job.warmUpNs() / 2) {
                Thread.sleep(1);
            }
            endedNs = System.nanoTime() - startNs;
            mutex.release();
            holds.add(new Hold(token, askedNs, beganNs, endedNs));
        } while (endedNs - firstHoldNs.get() < job.warmUpNs() + job.measuredNs());
        return holds;
    }

    private static List<Future<List<Hold>>> run(Job job, String server) throws Exception {
        if (job.async() || job.waitMs() > 0) {
            throw new IllegalArgumentException("this worker has no async release or timed wait");
        }
        List<CuratorFramework> clients = new ArrayList<>();
        for (int i = 0; i < job.clients(); i++) {
            CuratorFramework client = CuratorFrameworkFactory.newClient(server, new RetryOneTime(1));
            client.start();
            clients.add(client);
        }
        for (CuratorFramework client : clients) {
            client.blockUntilConnected();
        }
        // Curator would make container nodes, whose sequence starts again when they are reaped.
        for (int i = 0; i < job.locks(); i++) {
            clients.get(0).create().forPath(job.path(i));
        }

        System.out.println("started");
        long startNs = System.nanoTime();
        AtomicLong firstHoldNs = new AtomicLong();
        List<Callable<List<Hold>>> tasks = new ArrayList<>();
        for (int i = 0; i < job.threads(); i++) {
            Mutex mutex = new Mutex(clients.get(i % job.clients()), job.path(i));
            tasks.add(() -> cycle(job, mutex, startNs, firstHoldNs));
        }
        ExecutorService pool = Executors.newFixedThreadPool(job.threads());
        List<Future<List<Hold>>> results = pool.invokeAll(tasks);

        // A close spends a tenth of a second asleep.
        List<Callable<Object>> closes = new ArrayList<>();
        clients.forEach(client -> closes.add(Executors.callable(client::close)));
        pool.invokeAll(closes);
        pool.shutdown();
        return results;
    }

    public static void main(String[] arguments) throws Exception {
        PrintWriter out = new PrintWriter(System.out);
        for (Scanner in = new Scanner(System.in); in.hasNext();) {
            Job job = new Job(in.next(), in.nextInt(), in.nextInt(), in.nextInt(), in.nextInt() != 0,
                              in.nextInt(), in.nextLong() * NS_PER_MS, in.nextLong() * NS_PER_MS);
            List<Future<List<Hold>>> results = run(job, arguments[0]);
            for (int i = 0; i < results.size(); i++) {
                for (Hold hold : results.get(i).get()) {
                    out.println(i + " " + hold.token() + " " + hold.askedNs() + " "
                                + hold.beganNs() + " " + hold.endedNs());
                }
            }
            out.println("done");
            out.flush();
        }
    }
}
