package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/drainit/drainit/test/rig"
)

const (
	volumeFiles  = 200_000
	filesPerDir  = 1000
	serviceOwner = "4321"
)

// chownMeasures set --chown beside the line that entrypoint scripts use.
var chownMeasures = []measure{
	{key: "chown", title: "Time for `--chown` of 200,000 files of root's, against `find`", format: "%.2f ×", take: chownTime("0"), target: "at most 1 ×", met: atMost(1)},
	{key: "chown", title: "The same if a third user owns them", format: "%.2f ×", take: chownTime("1000")},
	{key: "chown", title: "The same if nothing needs to change", format: "%.2f ×", take: chownTime(serviceOwner)},
	{key: "chown", title: "Peak resident memory of `--chown`, 200,000 files in one directory, KiB", take: chownPeak(volumeFiles)},
	{key: "chown", title: "The same with 400,000 files, KiB", take: chownPeak(2 * volumeFiles)},
}

// chownTime is drainit's whole run divided by find's, on files that owner has at first.
func chownTime(owner string) func(contender) float64 {
	return drainitOnly(func(c contender) float64 {
		dir := makeVolume(volumeFiles, filesPerDir)
		defer os.RemoveAll(dir)
		seconds := func(command ...string) float64 {
			setOwner(dir, owner)
			began := time.Now()
			must(asPID1(command...).Run())
			took := time.Since(began).Seconds()
			mustBeGiven(dir)
			return took
		}
		var ours, finds []float64
		for range 3 {
			ours = append(ours, seconds(c.path, "--chown", dir, "--user", serviceOwner, "true"))
			finds = append(finds, seconds("find", dir, "!", "-uid", serviceOwner, "-exec", "chown", "-h", serviceOwner, "{}", "+"))
		}
		return median(ours) / median(finds)
	})
}

// chownPeak reads the high-water mark throughout, because the re-exec resets it.
func chownPeak(files int) func(contender) float64 {
	return drainitOnly(func(c contender) (peak float64) {
		dir := makeVolume(files, files)
		defer os.RemoveAll(dir)
		r := start(c, rig.Spec{Dir: "/", Args: []string{"--chown", dir, "--user", serviceOwner}}, sleeper...)
		defer r.end()
		for r.status("Uid") == 0 {
			if strings.HasPrefix(read(fmt.Sprintf("/proc/%d/comm", r.Process.Pid)), "drainit") { // and no longer the rig's launcher
				peak = max(peak, r.status("VmHWM"))
			}
			time.Sleep(5 * time.Millisecond)
		}
		mustBeGiven(dir)
		return peak
	})
}

func makeVolume(files, perDir int) string {
	dir, err := os.MkdirTemp("", "drainit-volume-")
	must(err)
	for i := range files {
		sub := dir + "/" + strconv.Itoa(i/perDir)
		if i%perDir == 0 {
			must(os.Mkdir(sub, 0o755))
		}
		must(os.WriteFile(sub+"/"+strconv.Itoa(i), nil, 0o644))
	}
	return dir
}

func setOwner(dir, owner string) { must(exec.Command("chown", "-R", owner+":"+owner, dir).Run()) }

func mustBeGiven(dir string) {
	left, err := exec.Command("find", dir, "!", "-uid", serviceOwner, "-print", "-quit").Output()
	must(err)
	if len(left) > 0 {
		must(fmt.Errorf("%q has kept its owner", left))
	}
}
