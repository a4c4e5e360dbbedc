package workspace

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpsafe/mcpsafe/examples/click/internal/trace"
)

// Inference holds every recording in memory at once.
const (
	maxRecordings     = 100
	maxRecordingBytes = 64 << 20
)

// A Stored describes one recording.
type Stored struct {
	Name  string
	Added time.Time
	Bytes int64
}

// Recordings lists the recordings, oldest first.
func (w *Workspace) Recordings() ([]Stored, error) {
	entries, err := os.ReadDir(w.Path(recordingsFolder))
	var stored []Stored
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(entry.Name(), ".json") {
			stored = append(stored, Stored{entry.Name(), info.ModTime().UTC(), info.Size()})
		}
	}
	return stored, err
}

// AddRecording masks a recording, whether or not it was masked before, and stores it.
func (w *Workspace) AddRecording(recording trace.Recording) error {
	masker, err := w.Masker()
	if err != nil {
		return err
	}
	masker.Recording(&recording)
	data, err := json.Marshal(recording)
	if err != nil {
		return err
	}
	if len(data) > trace.MaxBytes {
		return fmt.Errorf("masked, the recording is over %d MiB: record a shorter session", trace.MaxBytes>>20)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	stored, err := w.Recordings()
	if err != nil {
		return err
	}
	total := int64(len(data))
	for _, s := range stored {
		total += s.Bytes
	}
	if len(stored) >= maxRecordings || total > maxRecordingBytes {
		return fmt.Errorf("there is room for %d recordings and %d MiB: delete some on the review page", maxRecordings, maxRecordingBytes>>20)
	}
	name := time.Now().UTC().Format("20060102-150405.000000-") + strings.ToLower(rand.Text()[:4]) + ".json"
	return w.write(filepath.Join(recordingsFolder, name), data)
}

// ImportHAR stores what a HAR file shows of hosts, or with none of all hosts.
func (w *Workspace) ImportHAR(r io.Reader, hosts []string) (trace.HARReport, error) {
	masker, err := w.Masker()
	if err != nil {
		return trace.HARReport{}, err
	}
	recording, report, err := trace.ImportHAR(r, masker, hosts)
	if err != nil {
		return report, err
	}
	return report, w.AddRecording(recording)
}

// DeleteRecording removes a recording for good.
func (w *Workspace) DeleteRecording(name string) error {
	stored, err := w.Recordings()
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(stored, func(s Stored) bool { return s.Name == name }) {
		return errors.New("there is no such recording")
	}
	return os.Remove(w.Path(filepath.Join(recordingsFolder, name)))
}

func (w *Workspace) readRecordings() (recordings []trace.Recording, _ error) {
	stored, err := w.Recordings()
	for _, s := range stored {
		file, err := os.Open(w.Path(filepath.Join(recordingsFolder, s.Name)))
		if err != nil {
			return nil, err
		}
		recording, err := trace.Read(file)
		file.Close()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		}
		recordings = append(recordings, recording)
	}
	return recordings, err
}
