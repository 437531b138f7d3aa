package localsock

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestReceiveNamesTheSenderAndKeepsNoDescriptor(t *testing.T) {
	socket, err := Bind("test", unix.SOCK_DGRAM)
	defer socket.Remove()
	client, clientErr := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	var barrier [2]int
	if err := errors.Join(err, clientErr, unix.Connect(client, &unix.SockaddrUnix{Name: socket.Address}), unix.Pipe2(barrier[:], unix.O_NONBLOCK)); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(unix.Sendmsg(client, []byte("hello"), unix.UnixRights(barrier[1]), nil, 0), unix.Close(barrier[1])); err != nil {
		t.Fatal(err)
	}
	buf := make([]byte, 16)
	if n, sender, err := Receive(socket.FD, buf); string(buf[:n]) != "hello" || sender != (Peer{os.Getpid(), os.Getuid()}) {
		t.Fatalf("got %q from %+v, %v", buf[:n], sender, err)
	}
	if n, err := unix.Read(barrier[0], buf); n != 0 {
		t.Fatalf("the descriptor that was sent is still open: %v", err)
	}
	if n := testing.AllocsPerRun(10, func() {
		_, _ = unix.Write(client, buf)
		_, _, _ = Receive(socket.FD, buf)
	}); n > 0 {
		t.Fatalf("a message allocates %v times", n)
	}
}
