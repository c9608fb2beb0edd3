import java.io.FileInputStream;
import java.net.InetAddress;
import java.security.KeyStore;
import java.util.*;
import javax.net.ssl.*;

/** Reads client.properties, then has a client and a server complete mutual TLS with the stores that it names. */
public class MutualTls {
  static KeyStore store(Properties settings, String kind) throws Exception {
    KeyStore store = KeyStore.getInstance(settings.getProperty("ssl." + kind + ".type"));
    store.load(new FileInputStream(settings.getProperty("ssl." + kind + ".location")),
        settings.getProperty("ssl." + kind + ".password").toCharArray());
    return store;
  }

  public static void main(String[] args) throws Exception {
    Properties settings = new Properties();
    settings.load(new FileInputStream(args[0]));
    KeyStore keys = store(settings, "keystore"), trust = store(settings, "truststore");
    KeyManagerFactory keyManagers = KeyManagerFactory.getInstance("PKIX");
    keyManagers.init(keys, settings.getProperty("ssl.keystore.password").toCharArray());
    TrustManagerFactory trustManagers = TrustManagerFactory.getInstance("PKIX");
    trustManagers.init(trust);
    SSLContext context = SSLContext.getInstance("TLS");
    context.init(keyManagers.getKeyManagers(), trustManagers.getTrustManagers(), null);

    InetAddress loopback = InetAddress.getLoopbackAddress();
    SSLServerSocket server = (SSLServerSocket) context.getServerSocketFactory().createServerSocket(0, 1, loopback);
    server.setNeedClientAuth(true);
    SSLSocket client = (SSLSocket) context.getSocketFactory().createSocket(loopback, server.getLocalPort());
    SSLSocket accepted = (SSLSocket) server.accept();
    Thread serving = new Thread(accepted::getSession);
    serving.start();
    System.out.println("server " + client.getSession().getPeerPrincipal());
    serving.join();
    System.out.println("client " + accepted.getSession().getPeerPrincipal());
    System.out.println("aliases " + Collections.list(keys.aliases()) + " chain " + keys.getCertificateChain("tls").length + " trusted " + trust.size());
  }
}
