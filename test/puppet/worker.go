package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drainit/drainit/internal/boot"
	"github.com/drainit/drainit/test/trees"
)

const (
	forever = 1000 * time.Hour
	glance  = 25 * time.Millisecond // between looks for a file that the test creates
)

type workerOptions struct {
	name, handler, needs, listen, diesOf string
	drain, lasts                         time.Duration
	code, noise                          int
	stopOn, also                         signalList
	job, setsid, freeze, undumpable      bool
	together, keepIgnored, clock         bool
	killsJob                             bool
}

func parseWorker(args []string) *workerOptions {
	o := &workerOptions{stopOn: signalList{syscall.SIGTERM, syscall.SIGINT}}
	flags := flag.NewFlagSet("worker", flag.ExitOnError)
	flags.StringVar(&o.name, "name", "worker", "the first word of its lines")
	flags.StringVar(&o.handler, "handler", string(trees.Once), "a trees.Handler")
	flags.DurationVar(&o.drain, "drain", 2*time.Second, "time that it needs after the signal")
	flags.DurationVar(&o.lasts, "lasts", 0, "its job ends with no signal, this long after the stop has begun")
	flags.IntVar(&o.code, "exit", 0, "its exit code")
	flags.IntVar(&o.noise, "noise", 0, "lines that it logs at the end of its drain")
	flags.StringVar(&o.diesOf, "dies-of", "", "a signal that ends it in place of an exit")
	flags.Var(&o.stopOn, "stop-on", "the signals that stop it")
	flags.Var(&o.also, "also", "signals that it only reports")
	flags.BoolVar(&o.keepIgnored, "keep-ignored", false, "leave SIGINT ignored if it was, as Python does")
	flags.StringVar(&o.needs, "needs", "", "a file that must outlast its drain")
	flags.StringVar(&o.listen, "listen", "", "listen on this TCP address or Unix socket")
	flags.BoolVar(&o.together, "together", false, "drain until every worker has had its signal")
	flags.BoolVar(&o.job, "job", false, "wait for a subprocess that must not be signalled")
	flags.BoolVar(&o.killsJob, "kills-job", false, "with -job, end the subprocess with SIGKILL after the drain")
	flags.BoolVar(&o.setsid, "setsid", false, "leave the process group")
	flags.BoolVar(&o.freeze, "freeze", false, "stop itself once it is ready")
	flags.BoolVar(&o.undumpable, "undumpable", false, "hide from its own user, as a program with file capabilities does")
	flags.BoolVar(&o.clock, "clock", false, "end each line with the time in nanoseconds")
	_ = flags.Parse(args)
	return o
}

// worker has a job in hand, and needs time to finish it after a stop signal.
func worker(args []string) error {
	o := parseWorker(args)
	handler := trees.Handler(o.handler)
	if o.keepIgnored && boot.Inherited.Ignored.Has(syscall.SIGINT) {
		o.stopOn = slices.DeleteFunc(o.stopOn, func(sig syscall.Signal) bool { return sig == syscall.SIGINT })
	}
	in, err := install(handler, slices.Concat(o.stopOn, o.also))
	if err != nil {
		return err
	}
	finishJob, err := o.prepare()
	if err != nil {
		return err
	}
	if o.say("ready"); o.freeze {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	}

	sig := o.work(in)
	if sig == 0 && handler == trees.DuringJob {
		sig = in.remove(o.stopOn)
	}
	if sig != 0 {
		o.drainAfter(sig, in)
	}
	if err := finishJob(); err != nil {
		return err
	}
	o.say("done")
	if sig == 0 && handler == trees.DuringJob {
		time.Sleep(forever) // waiting for the next job
	}
	if o.diesOf != "" {
		dieOf(unix.SignalNum("SIG" + o.diesOf))
	}
	os.Exit(o.code)
	return nil
}

// prepare takes what the job needs, and returns the check that it is all still there.
func (o *workerOptions) prepare() (finish func() error, err error) {
	var listener net.Listener
	if strings.Contains(o.listen, ":") {
		listener, err = net.Listen("tcp", o.listen)
	} else if o.listen != "" {
		listener, err = net.Listen("unix", o.listen)
	}
	if o.setsid {
		_, failure := syscall.Setsid()
		err = errors.Join(err, failure)
	}
	if o.undumpable {
		err = errors.Join(err, unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
	}
	subprocess := exec.Command(os.Args[0], "job")
	var input io.Closer
	if o.job && err == nil {
		if input, err = subprocess.StdinPipe(); err == nil {
			err = subprocess.Start()
		}
	}
	return func() error {
		if listener != nil {
			_ = listener.Close()
		}
		if o.killsJob {
			_ = subprocess.Process.Kill()
			_ = subprocess.Wait()
		} else if o.job {
			if err := errors.Join(input.Close(), subprocess.Wait()); err != nil {
				return fmt.Errorf("the job was cut: %w", err)
			}
		}
		if o.needs == "" {
			return nil
		}
		_, err := os.Stat(o.needs)
		return err
	}, err
}

// work returns the stop signal, or zero if the job has ended by itself.
func (o *workerOptions) work(in *inbox) syscall.Signal {
	if o.lasts == 0 {
		return o.awaitStop(in, forever)
	}
	for !cued(trees.StoppingCue) {
		if sig := o.awaitStop(in, glance); sig != 0 {
			return sig
		}
	}
	return o.awaitStop(in, o.lasts)
}

func (o *workerOptions) drainAfter(sig syscall.Signal, in *inbox) {
	handler := trees.Handler(o.handler)
	repeated := func(sig syscall.Signal) {
		if sig == 0 {
			return
		}
		if o.sayGot(sig); handler != trees.Stays {
			os.Exit(1)
		}
	}
	if handler == trees.Once {
		repeated(in.remove(o.stopOn))
	}
	o.sayGot(sig)
	for end := time.Now().Add(o.drain); time.Now().Before(end); {
		repeated(o.awaitStop(in, time.Until(end)))
	}
	for o.together && !cued(trees.AllSignalledCue) {
		repeated(o.awaitStop(in, 4*glance))
	}
	fmt.Print(strings.Repeat("progress\n", o.noise))
	o.say("saving") // a broken pipe ends it here
}

// awaitStop returns the next stop signal, or zero when the time is up.
func (o *workerOptions) awaitStop(in *inbox, limit time.Duration) syscall.Signal {
	for end := time.Now().Add(limit); ; {
		sig := in.next(max(time.Until(end), 0))
		if !slices.Contains(o.also, sig) {
			return sig
		}
		o.say("noted " + shortName(sig))
	}
}

func (o *workerOptions) sayGot(sig syscall.Signal) { o.say("got " + shortName(sig)) }

func (o *workerOptions) say(text string) {
	if o.clock {
		text = fmt.Sprint(text, " ", time.Now().UnixNano())
	}
	note(o.name + " " + text)
	fmt.Println(o.name, text)
}

// note adds a line to the journal, if the test keeps one.
func note(line string) {
	if journal, err := os.OpenFile(os.Getenv(trees.JournalVariable), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		_, _ = journal.WriteString(line + "\n")
		_ = journal.Close()
	}
}

func cued(cue string) bool {
	_, err := os.Stat(filepath.Join(filepath.Dir(os.Getenv(trees.JournalVariable)), cue))
	return err == nil
}

// job has no handler of its own, and ends with its input.
func job([]string) error {
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

// notifyContext is Go's usual idiom. After stop it still shows a handler, the
// runtime's, and a second signal kills it.
func notifyContext([]string) error {
	o := parseWorker(nil)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	o.say("ready")
	<-ctx.Done()
	stop()
	o.say("got TERM")
	time.Sleep(o.drain)
	o.say("done")
	return nil
}
