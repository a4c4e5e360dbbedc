//go:build linux || darwin

package procmgr_test

import (
	"bytes"
	"testing"

	"github.com/leanovate/gopter"
	"github.com/leanovate/gopter/gen"
	"github.com/leanovate/gopter/prop"

	"github.com/mcpsafe/mcpsafe/procmgr"
)

func isFlood(out procmgr.Output) bool {
	for i, b := range out.Data {
		if b != byte(out.Offset+int64(i)) {
			return false
		}
	}
	return true
}

func TestAStreamKeepsExactlyItsNewestBytes(t *testing.T) {
	const total, kept = 1_000_003, 70_001
	p := start(t, manage(t, procmgr.Config{StreamBytes: kept}), modes("flood=1000003 warn=apart"))
	await(t, p)
	properties := gopter.NewProperties(gopter.DefaultTestParametersWithSeed(1))
	properties.Property("a read is the part asked for", prop.ForAll(func(offset int64, limit int) bool {
		out, from := p.Output(procmgr.Stdout, offset, limit), min(max(offset, total-kept), total)
		return out.Closed && out.Total == total && out.Dropped == total-kept && out.Offset == from &&
			int64(len(out.Data)) == min(int64(max(limit, 0)), total-from) && isFlood(out)
	}, gen.Int64Range(total-2*kept, total+1000), gen.IntRange(-10, kept)))
	properties.TestingRun(t)
	if got := printed(p, procmgr.Stderr); got != "apart\n" {
		t.Error(got)
	}
}

func TestTheFullestStreamGivesWayToTheTotal(t *testing.T) {
	const budget = 1 << 20
	m := manage(t, procmgr.Config{OutputBytes: budget})
	small := start(t, m, modes("say=kept"))
	for range 5 {
		start(t, m, modes("flood=900000"))
	}
	var kept int
	for _, p := range m.Processes("") {
		await(t, p)
	}
	for _, p := range m.Processes("")[1:] {
		out := p.Output(procmgr.Stdout, 0, budget)
		if kept += len(out.Data); !isFlood(out) || out.Dropped+int64(len(out.Data)) != 900_000 {
			t.Errorf("%d bytes from %d", len(out.Data), out.Offset)
		}
	}
	if kept > budget || kept < budget*3/4 || printed(small, procmgr.Stdout) != "kept\n" {
		t.Errorf("%d bytes are kept, and %q", kept, printed(small, procmgr.Stdout))
	}
}

func TestStdinArrivesInOrderAndThenEnds(t *testing.T) {
	p := start(t, manage(t, procmgr.Config{}), modes("cat"))
	var sent []byte
	for i := range 200 {
		part := bytes.Repeat([]byte{byte(i)}, i*50)
		must(t, p.WriteStdin(part))
		sent = append(sent, part...)
	}
	must(t, p.CloseStdin())
	wantErr(t, p.WriteStdin([]byte("late")), procmgr.ErrStdinClosed)
	if wantCause(t, p, procmgr.CauseExit); printed(p, procmgr.Stdout) != string(sent) || p.Status().StdinUnsent != 0 {
		t.Error("what came back differs")
	}
}

func TestStdinNeverBlocks(t *testing.T) {
	m := manage(t, procmgr.Config{})
	p := start(t, m, modes("sleep"))
	must(t, p.WriteStdin(make([]byte, 3<<20)))
	wantErr(t, p.WriteStdin(make([]byte, 3<<20)), procmgr.ErrStdinFull)
	must(t, p.Stop(t.Context(), 0))
	wantErr(t, p.WriteStdin([]byte("x")), procmgr.ErrStdinClosed)
	if unsent := p.Status().StdinUnsent; unsent < 1<<20 {
		t.Errorf("%d bytes are said to be unsent", unsent)
	}

	cut := start(t, m, procmgr.Spec{Program: child, Args: []string{"cat", "say=lost"}, NoStdin: true, NoOutput: true})
	wantErr(t, cut.WriteStdin([]byte("x")), procmgr.ErrNoStdin)
	if end := await(t, cut); end.Code != 0 || printed(cut, procmgr.Stdout) != "" {
		t.Error(&end, printed(cut, procmgr.Stdout))
	}
}

func pipeline(t *testing.T, m *procmgr.Manager, members ...*procmgr.Process) error {
	g, err := m.NewPipeline("")
	for _, p := range members {
		must(t, err)
		err = g.Add(p)
	}
	return err
}

func held(words string) procmgr.Spec {
	spec := modes(words)
	spec.HoldStdout = true
	return spec
}

func TestAPipelineLosesNothingHoweverSmallTheBuffers(t *testing.T) {
	m := manage(t, procmgr.Config{StreamBytes: 5000, OutputBytes: 20_000})
	first, second, last := start(t, m, held("flood=20000000")), start(t, m, held("cat")), start(t, m, modes("count"))
	must(t, pipeline(t, m, first, second, second, last))
	wantErr(t, last.WriteStdin([]byte("x")), procmgr.ErrStdinClosed)
	wantCause(t, first, procmgr.CauseExit)
	if await(t, last); printed(last, procmgr.Stdout) != "20000000\n" {
		t.Error(printed(last, procmgr.Stdout))
	}
}

func TestAPipelineCarriesExactBytesFromAWriterThatHasEnded(t *testing.T) {
	m := manage(t, procmgr.Config{})
	writer, reader := start(t, m, modes("flood=3000001")), start(t, m, modes("cat"))
	await(t, writer)
	must(t, pipeline(t, m, writer, reader))
	if await(t, reader); printed(reader, procmgr.Stdout) != printed(writer, procmgr.Stdout) {
		t.Error("the bytes differ")
	}
	wantErr(t, pipeline(t, m, writer, start(t, m, modes("cat"))), procmgr.ErrCannotPipe)
}

func TestAHeldWriterCrowdsOutNobody(t *testing.T) {
	m := manage(t, procmgr.Config{OutputBytes: 100_000})
	writer := start(t, m, held("flood=1000000"))
	must(t, writer.WaitOutput(t.Context(), procmgr.Stdout, 200_000))
	if got := output(t, m, modes("say=kept")); got != "kept\n" || writer.Output(procmgr.Stdout, 0, 0).Dropped > 0 {
		t.Errorf("%q", got)
	}
}

func TestAPipelinesWriterEndsWithItsReader(t *testing.T) {
	m := manage(t, procmgr.Config{})
	writer := start(t, m, held("flood=1000000000"))
	must(t, pipeline(t, m, writer, start(t, m, modes("key"))))
	if end := await(t, writer); end.Signal != "SIGPIPE" {
		t.Error(&end)
	}
}

func TestAPipelineRefusesAWriterThatHasLostOutput(t *testing.T) {
	m := manage(t, procmgr.Config{StreamBytes: 100})
	writer, reader := start(t, m, modes("flood=101")), start(t, m, modes("cat"))
	await(t, writer)
	wantErr(t, pipeline(t, m, writer, reader), procmgr.ErrCannotPipe)
	must(t, reader.WriteStdin([]byte("still open")))
}

func TestAGroupSignalsAllMembersAtOnce(t *testing.T) {
	m := manage(t, procmgr.Config{})
	g, err := m.NewGroup("")
	must(t, err)
	ended, slow, quick, outsider := start(t, m, modes("")), start(t, m, modes("stubborn pid sleep")), start(t, m, modes("sleep")), start(t, m, modes("sleep"))
	await(t, ended)
	pids(t, slow, 1)
	for _, p := range []*procmgr.Process{slow, quick, quick, ended} {
		must(t, g.Add(p))
	}
	// The slow one goes only once the one after it has gone.
	go func() {
		<-quick.Done()
		_ = slow.Stop(t.Context(), 0)
	}()
	stopped, err := g.Stop(t.Context(), 10*patience)
	if err != nil || len(stopped) != 2 || slow.Status().End.Signal != "SIGKILL" || outsider.Status().End != nil {
		t.Error(stopped, err)
	}
	_, err = m.Group("", g.ID())
	wantErr(t, err, procmgr.ErrNotFound)
	wantErr(t, g.Add(outsider), procmgr.ErrNotFound)
}
