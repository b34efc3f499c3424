import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.Header;
import io.debezium.engine.format.JsonByteArray;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.errors.TopicExistsException;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Runs one Debezium connector, and sends its messages with Java's producer. */
public final class Relay implements DebeziumEngine.ChangeConsumer<ChangeEvent<byte[], byte[]>> {
  private final Admin admin;
  private final KafkaProducer<byte[], byte[]> producer;
  private final int partitions;
  private final Set<String> topics = new HashSet<>();

  private Relay(Properties settings) {
    String servers = settings.getProperty("bootstrap.servers");
    Map<String, Object> tuned =
        Map.of("bootstrap.servers", servers, "compression.type", "lz4", "batch.size", 512 << 10);
    admin = Admin.create(Map.of("bootstrap.servers", servers));
    producer = new KafkaProducer<>(tuned, new ByteArraySerializer(), new ByteArraySerializer());
    partitions = Integer.parseInt(settings.getProperty("partitions", "1"));
  }

  /** Each argument is a setting, as {@code name=value}. */
  public static void main(String[] arguments) {
    Properties settings = new Properties();
    for (String argument : arguments) {
      String[] parts = argument.split("=", 2);
      settings.setProperty(parts[0], parts[1]);
    }
    DebeziumEngine<ChangeEvent<byte[], byte[]>> engine =
        DebeziumEngine.create(JsonByteArray.class, JsonByteArray.class, JsonByteArray.class)
            .using(settings)
            .using(Relay::ended)
            .notifying(new Relay(settings))
            .build();
    Runtime.getRuntime().addShutdownHook(new Thread(() -> close(engine)));
    engine.run();
  }

  private static void ended(boolean succeeded, String message, Throwable error) {
    if (!succeeded) {
      System.err.println(message + ": " + error);
      Runtime.getRuntime().halt(1);
    }
  }

  private static void close(DebeziumEngine<?> engine) {
    try {
      engine.close();
    } catch (IOException error) {
      error.printStackTrace();
    }
  }

  @Override
  public void handleBatch(
      List<ChangeEvent<byte[], byte[]>> events,
      DebeziumEngine.RecordCommitter<ChangeEvent<byte[], byte[]>> committer)
      throws InterruptedException {
    List<Future<?>> receipts = new ArrayList<>();
    for (ChangeEvent<byte[], byte[]> event : events) {
      if (topics.add(event.destination())) {
        NewTopic topic =
            new NewTopic(event.destination(), Optional.of(partitions), Optional.empty());
        await(admin.createTopics(List.of(topic)).all());
      }
      ProducerRecord<byte[], byte[]> message =
          new ProducerRecord<>(event.destination(), event.key(), event.value());
      for (Header<byte[]> header : event.<byte[]>headers()) {
        message.headers().add(header.getKey(), header.getValue());
      }
      receipts.add(producer.send(message));
    }
    producer.flush();
    for (int index = 0; index < events.size(); index++) {
      await(receipts.get(index));
      committer.markProcessed(events.get(index));
    }
    committer.markBatchFinished();
  }

  private static void await(Future<?> result) throws InterruptedException {
    try {
      result.get();
    } catch (ExecutionException error) {
      if (!(error.getCause() instanceof TopicExistsException)) {
        throw new IllegalStateException(error);
      }
    }
  }
}
