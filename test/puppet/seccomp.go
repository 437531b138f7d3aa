package main

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	load        = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
	jumpIfEqual = unix.BPF_JMP | unix.BPF_JEQ
	verdict     = unix.BPF_RET

	callNumber, firstArgument = 0, 16 // offsets in struct seccomp_data
)

// answerCall makes a system call return errno and do nothing.
func answerCall(call uint32, errno syscall.Errno) []unix.SockFilter {
	return []unix.SockFilter{
		{Code: load, K: callNumber},
		{Code: jumpIfEqual, K: call, Jf: 1},
		{Code: verdict, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
	}
}

// answerArgument is answerCall for one value of the first argument.
func answerArgument(call, argument uint32, errno syscall.Errno) []unix.SockFilter {
	return []unix.SockFilter{
		{Code: load, K: callNumber},
		{Code: jumpIfEqual, K: call, Jf: 3},
		{Code: load, K: firstArgument},
		{Code: jumpIfEqual, K: argument, Jf: 1},
		{Code: verdict, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
	}
}

// installFilter applies the rules to this thread, and to the program that it executes.
func installFilter(rules []unix.SockFilter) error {
	rules = append(rules, unix.SockFilter{Code: verdict, K: unix.SECCOMP_RET_ALLOW})
	program := unix.SockFprog{Len: uint16(len(rules)), Filter: &rules[0]}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
