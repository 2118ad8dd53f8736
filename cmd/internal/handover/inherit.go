package handover

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"syscall"
)

// Inheritance is what a predecessor has offered. That of a process without one is empty.
type Inheritance struct {
	Offer
	answerer *os.File
}

// Inherit takes up the offer, if there is one. Call it once, before any file is opened, and Answer even after an error.
func Inherit() (*Inheritance, error) {
	text, found := os.LookupEnv(variable)
	if !found {
		return &Inheritance{}, nil
	}
	_ = os.Unsetenv(variable) // the name is valid
	listed, err := parseManifest(text)
	if err != nil {
		return &Inheritance{}, err
	}
	in := &Inheritance{Offer: Offer{SharedTable: listed.SharedTable}, answerer: adopt(answerFD, "the predecessor's pipe")}
	for _, entry := range listed.Ports {
		port := Port{Name: entry.Name}
		for _, fd := range entry.FDs {
			port.Files = append(port.Files, adopt(fd, entry.Name))
		}
		in.Ports = append(in.Ports, port)
	}
	return in, nil
}

// parseManifest makes sure that the descriptors follow the pipe's in order, so that each gets one owner.
func parseManifest(text string) (listed manifest, err error) {
	if err := json.Unmarshal([]byte(text), &listed); err != nil || listed.Version != version {
		return listed, fmt.Errorf("%s is not a handover of version %d; restart in place of upgrading", variable, version)
	}
	next := answerFD + 1
	for _, entry := range listed.Ports {
		for _, fd := range entry.FDs {
			if fd != next {
				return listed, fmt.Errorf("%s names the descriptor %d in place of %d", variable, fd, next)
			}
			next++
		}
	}
	return listed, nil
}

func adopt(fd int, name string) *os.File {
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), name)
}

// IsAwaited reports whether a predecessor waits for the answer.
func (in *Inheritance) IsAwaited() bool { return in.answerer != nil }

// Take removes the first port of that name, which the caller then closes.
func (in *Inheritance) Take(name string) (Port, bool) {
	i := slices.IndexFunc(in.Ports, func(p Port) bool { return p.Name == name })
	if i < 0 || len(in.Ports[i].Files) == 0 {
		return Port{}, false
	}
	port := in.Ports[i]
	in.Ports = slices.Delete(in.Ports, i, i+1)
	return port, true
}

// Answer tells the predecessor that this process serves, or else why not, and closes the ports that nobody took.
func (in *Inheritance) Answer(failure error) {
	in.Close()
	if in.answerer == nil {
		return
	}
	answer := readyAnswer
	if failure != nil {
		answer = failedAnswer + failure.Error()
	}
	_, _ = in.answerer.WriteString(answer) // a predecessor that is gone needs no answer
	in.answerer.Close()
	in.answerer = nil
}
