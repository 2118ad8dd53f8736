package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"path/filepath"
	"time"

	"seawall/counters/statedir"
)

const (
	// historyFile is a JSON object: for each upstream with seats, the history of its regulars in base64.
	historyFile = "standing.v1"
	// shieldFile is another: the parts of all else that the shield has learned, each with a version of its own.
	shieldFile = "shield.v1"
	// saveEvery bounds what a crash forgets.
	saveEvery = 5 * time.Minute
)

const learnedUnsaved = "a restart will forget who the regulars are; name a usable folder with --state-dir"

// loadLearned matters most to an operator who restarts in the middle of an attack, when nobody can earn a history anew.
func (n *node) loadLearned(file, what string) map[string][]byte {
	path := filepath.Join(n.started.ChangesDir, file)
	learned, flaw, err := readLearned(n.started.ChangesDir, file)
	n.files.Note(path, what+" of the last run cannot be read, and will be learned again", err)
	if flaw != nil {
		n.files.Damaged(path, what+" that it has lost will be learned again", flaw.Error())
		n.files.Note(path, learnedUnsaved, n.writeLearned(file, learned))
	}
	return learned
}

// readLearned returns the parts that are whole, and what is wrong with the rest.
func readLearned(dir, file string) (learned map[string][]byte, flaw, err error) {
	if dir == "" {
		return nil, nil, nil
	}
	text, err := statedir.Read(filepath.Join(dir, file))
	if statedir.IsMissing(err) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	learned, flaw = decodeLearned(text)
	return learned, flaw, nil
}

func decodeLearned(text []byte) (learned map[string][]byte, flaw error) {
	learned = map[string][]byte{}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return learned, errors.New("it is not a JSON object")
	}
	for decoder.More() {
		token, _ := decoder.Token()
		name, isName := token.(string)
		var value json.RawMessage
		if !isName || decoder.Decode(&value) != nil {
			break
		}
		var part []byte
		if json.Unmarshal(value, &part) == nil {
			learned[name] = part
		}
	}
	return learned, json.Unmarshal(text, new(map[string][]byte))
}

// saveLearned gives up on a disk that is stuck, since its caller also answers the signals.
func (n *node) saveLearned() {
	save := func() {
		n.keepSecretsAgain()
		for file, learned := range map[string]map[string][]byte{historyFile: n.proxy.Standing(), shieldFile: n.proxy.Learned()} {
			if len(learned) > 0 && n.started.ChangesDir != "" {
				n.files.Note(filepath.Join(n.started.ChangesDir, file), learnedUnsaved, n.writeLearned(file, learned))
			}
		}
	}
	var err error
	if !n.saver.Finish(save, statedir.Patience) {
		err = statedir.ErrStalled
	}
	n.files.Note(n.started.StateDir, learnedUnsaved, err)
}

func (n *node) writeLearned(file string, learned map[string][]byte) error {
	text, err := json.Marshal(learned)
	if err != nil {
		return err
	}
	path := filepath.Join(n.started.ChangesDir, file)
	unlock, err := statedir.Lock(path)
	if err != nil {
		return err
	}
	defer unlock()
	_, flaw, err := readLearned(n.started.ChangesDir, file)
	if flaw != nil {
		err = statedir.SetAside(path)
	}
	if err != nil {
		return err
	}
	return statedir.Replace(path, text)
}
