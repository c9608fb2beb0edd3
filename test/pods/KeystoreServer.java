import java.io.File;
import java.io.IOException;
import java.security.KeyStore;
import javax.net.ssl.*;

/** Serves TLS on port 8443 from the keystore that it reads once, at its start, as most Java servers do. */
public class KeystoreServer {
  public static void main(String[] args) throws Exception {
    char[] password = System.getenv("PASSWORD").toCharArray();
    KeyManagerFactory keys = KeyManagerFactory.getInstance("PKIX");
    keys.init(KeyStore.getInstance(new File(args[0]), password), password);
    SSLContext context = SSLContext.getInstance("TLS");
    context.init(keys.getKeyManagers(), null, null);
    var server = context.getServerSocketFactory().createServerSocket(8443);
    while (true) {
      SSLSocket socket = (SSLSocket) server.accept();
      new Thread(() -> {
        try (socket) {
          socket.getInputStream().read();
        } catch (IOException closedByTheClient) {
          // A probe leaves as soon as it has seen the certificate.
        }
      }).start();
    }
  }
}
