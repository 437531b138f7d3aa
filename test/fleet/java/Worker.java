import java.net.URL;

public class Worker {
    public static void main(String[] args) throws Exception {
        while (true) {
            new URL("http://backend/next").openStream().close();
            new URL("http://backend/").openStream().close();
            new URL("http://backend/done").openStream().close();
        }
    }
}
