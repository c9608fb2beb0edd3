import java.io.FileInputStream;
import java.nio.charset.StandardCharsets;
import java.util.*;

/** Prints each property of a file as NAME=HEX. */
public class ReadProperties {
  public static void main(String[] args) throws Exception {
    Properties properties = new Properties();
    properties.load(new FileInputStream(args[0]));
    for (String name : properties.stringPropertyNames()) {
      System.out.println(name + "=" + HexFormat.of().formatHex(properties.getProperty(name).getBytes(StandardCharsets.UTF_8)));
    }
  }
}
