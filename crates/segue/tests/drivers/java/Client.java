import java.net.URI;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Arrays;
import org.postgresql.util.PGobject;

/** Writes and reads an enum with a server-side statement, and the OIDs that the driver caches. */
public final class Client {
  private static final String WRITE =
      "INSERT INTO diary (today, week) SELECT ?, ? FROM running RETURNING today, week";
  private static final String[] WEEK = {"sad", "glad"};

  private Client() {}

  /** Takes a URL in libpq's form. */
  public static void main(String[] arguments) throws SQLException, InterruptedException {
    URI url = URI.create(arguments[0]);
    String[] account = url.getUserInfo().split(":");
    String address = "jdbc:postgresql://" + url.getHost() + ":" + url.getPort() + url.getPath();
    try (Connection connection = DriverManager.getConnection(address, account[0], account[1]);
        Statement setup = connection.createStatement();
        PreparedStatement statement = connection.prepareStatement(WRITE)) {
      setup.execute("SET app.driver = 'jdbc'");
      connection.setAutoCommit(false);
      int written = 0;
      while (write(connection, statement)) {
        connection.commit();
        written++;
        Thread.sleep(20);
      }
      System.out.println(written);
    }
  }

  private static boolean write(Connection connection, PreparedStatement statement)
      throws SQLException {
    PGobject today = new PGobject();
    today.setType("mood");
    today.setValue("glad");
    statement.setObject(1, today);
    statement.setArray(2, connection.createArrayOf("mood", WEEK));
    try (ResultSet row = statement.executeQuery()) {
      if (!row.next()) {
        return false;
      }
      Object[] week = (Object[]) row.getArray(2).getArray();
      String type = row.getMetaData().getColumnTypeName(1);
      if (!"glad".equals(row.getString(1)) || !Arrays.equals(week, WEEK) || !"mood".equals(type)) {
        throw new IllegalStateException("read " + type + " " + Arrays.toString(week));
      }
      return true;
    }
  }
}
