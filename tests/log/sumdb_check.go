// Checks a log's rows, checkpoints and proofs with Go's sumdb packages, which share no code with us.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type input struct {
	Key         string
	Rows        []string
	Checkpoints []string
	// Each leads to the last checkpoint: from a row, and from a checkpoint.
	Inclusion   []tlog.RecordProof
	Consistency []tlog.TreeProof
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	var in input
	check(json.NewDecoder(os.Stdin).Decode(&in))

	// keys[n] signs row n, and the checkpoint of n rows.
	keys := []note.Verifiers{note.VerifierList(must(note.NewVerifier(in.Key)))}
	for i, row := range in.Rows {
		var body struct{ Kind, Key string }
		check(json.Unmarshal([]byte(must(note.Open([]byte(row), keys[i])).Text), &body))
		next := keys[i]
		if body.Kind == "key_rotated" {
			next = note.VerifierList(must(note.NewVerifier(body.Key)))
			must(note.Open([]byte(row), next))
		}
		keys = append(keys, next)
	}
	tree := func(checkpoint string) (int64, tlog.Hash) {
		lines := strings.Split(checkpoint, "\n")
		size := must(strconv.ParseInt(lines[1], 10, 64))
		must(note.Open([]byte(checkpoint), keys[size]))
		return size, must(tlog.ParseHash(lines[2]))
	}

	size, root := tree(in.Checkpoints[len(in.Checkpoints)-1])
	for i, row := range in.Rows {
		check(tlog.CheckRecord(in.Inclusion[i], size, root, int64(i), tlog.RecordHash([]byte(row))))
	}
	for i, checkpoint := range in.Checkpoints {
		oldSize, oldRoot := tree(checkpoint)
		check(tlog.CheckTree(in.Consistency[i], size, root, oldSize, oldRoot))
	}
	fmt.Println(len(in.Rows), len(in.Checkpoints))
}
