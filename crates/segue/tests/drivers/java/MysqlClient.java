import java.io.ByteArrayInputStream;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.SQLTimeoutException;
import java.sql.Statement;
import java.util.Arrays;

/** Writes with a server-side statement and long data, and reads back through a cursor. */
public final class MysqlClient {
  private static final String WRITE =
      "INSERT INTO diary (driver, page) SELECT @driver, ? FROM running";
  private static final String READ =
      "SELECT page, @@transaction_isolation FROM diary WHERE id = ?";
  private static final byte[] PAGE = new byte[20_000];

  private MysqlClient() {}

  /** Takes a JDBC URL. */
  public static void main(String[] arguments) throws SQLException, InterruptedException {
    Arrays.fill(PAGE, (byte) 0xfe);
    try (Connection connection = DriverManager.getConnection(arguments[0]);
        Statement setup = connection.createStatement();
        PreparedStatement write = connection.prepareStatement(WRITE);
        PreparedStatement read = connection.prepareStatement(READ)) {
      timeOut(setup);
      setup.execute("SET @driver = 'jdbc'");
      connection.setTransactionIsolation(Connection.TRANSACTION_READ_COMMITTED);
      connection.setAutoCommit(false);
      read.setFetchSize(1);
      int written = 0;
      while (write(write)) {
        connection.commit();
        written++;
        Thread.sleep(20);
        read.setLong(1, lastId(setup));
        check(read);
      }
      System.out.println(written);
    }
  }

  /** The driver sends KILL QUERY, with the id from the greeting, on a second connection. */
  private static void timeOut(Statement statement) throws SQLException {
    statement.setQueryTimeout(1);
    try {
      statement.execute("SELECT SLEEP(600)");
      throw new IllegalStateException("the statement was not cancelled");
    } catch (SQLTimeoutException expected) {
      statement.setQueryTimeout(0);
    }
  }

  private static boolean write(PreparedStatement statement) throws SQLException {
    statement.setBinaryStream(1, new ByteArrayInputStream(PAGE));
    return statement.executeUpdate() == 1;
  }

  private static long lastId(Statement statement) throws SQLException {
    try (ResultSet row = statement.executeQuery("SELECT LAST_INSERT_ID()")) {
      row.next();
      return row.getLong(1);
    }
  }

  private static void check(PreparedStatement statement) throws SQLException {
    try (ResultSet row = statement.executeQuery()) {
      if (!row.next()
          || !Arrays.equals(row.getBytes(1), PAGE)
          || !"READ-COMMITTED".equals(row.getString(2))
          || row.next()) {
        throw new IllegalStateException("the row or the isolation level is lost");
      }
    }
  }
}
