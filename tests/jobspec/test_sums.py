import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from controlplane.model.catalog import Entry
from controlplane.model.errors import BadInput
from controlplane.model.jobs import DISCARD, Copy, Output

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def job(body="", attributes="", command="true"):
    return f"<job {attributes}>\n<command>{command}</command>\n{body}\n</job>"


def step(desk, *arguments, **context):
    return desk.read("job.xml", job(*arguments), **context).job.steps[0]


def shares(step):
    return [[item.name.rpartition("/")[2] for item in part.inputs] for part in step.parts]


@pytest.mark.parametrize(
    ("attributes", "sizes"),
    [
        ("", [7]),
        ('maxFilesPerProcess="3"', [3, 3, 1]),
        ('maxFilesPerProcess="3" minFilesPerProcess="2"', [3, 2, 2]),
        ('nProcesses="2"', [4, 3]),
    ],
)
def test_inputs_are_split_as_the_job_asks(desk, attributes, sizes):
    desk.touch(*(f"{n}.dat" for n in range(7)))
    assert list(map(len, shares(step(desk, '<input URL="file:./*.dat"/>', attributes)))) == sizes


@seeded
@given(st.integers(1, 20), st.integers(1, 8), st.integers(1, 8))
def test_every_file_goes_to_one_task_and_a_short_share_is_reported(desk, files, most, least):
    desk.touch(*(names := [f"{n:02}" for n in range(files)]))
    attributes = f'maxFilesPerProcess="{most}" minFilesPerProcess="{least}"'
    reading = desk.read("job.xml", job(f'<input URL="file:./[0-9]*" nFiles="{files}"/>', attributes))
    found = shares(reading.job.steps[0])
    assert [name for share in found for name in share] == names
    assert max(map(len, found)) <= most
    assert (min(map(len, found)) < least) == bool(reading.notices)


def test_the_default_of_100_files_is_kept_and_said(desk):
    desk.touch(*(f"{n:03}.dat" for n in range(101)))
    capped = desk.read("job.xml", job('<input URL="file:./*.dat"/>'))
    assert len(capped.job.steps[0].task_inputs(0)) == 100
    assert "job.xml:3: only the first 100 of 101 files" in capped.notices[0]
    whole = desk.read("job.xml", job('<input URL="file:./*.dat" nFiles="all"/>'))
    assert (len(whole.job.steps[0].task_inputs(0)), whole.notices) == (101, [])


def test_a_filelist_is_read_as_people_and_sums_write_them(desk):
    desk.touch("a.dat", "b.dat", "run 7")
    desk.save("all.list", "\ufeff# mine\r\na.dat 5000\r\n\r\n file:./b.dat\r\nrun 7\r\nfile://n2/disk/c.dat")
    found = step(desk, '<input URL="filelist:./all.list"/>')
    assert shares(found) == [["a.dat", "b.dat", "run 7", "c.dat"]]
    assert found.parts[0].inputs[3].copies == (Copy("/disk/c.dat", "n2"),)
    desk.save("all.list", "a.dat\ngone.dat")
    assert "all.list:2: the input" in desk.refusal("job.xml", job('<input URL="filelist:./all.list"/>'))


def test_inputs_with_one_name_are_both_kept(desk):
    desk.touch("1/x.dat", "2/x.dat")
    (part,) = step(desk, '<input URL="file:./*/x.dat"/>').parts
    assert [item.name for item in part.inputs] == ["INPUTFILES/x.dat", "INPUTFILES/copy.1/x.dat"]


def test_catalog_inputs_are_limited_then_ordered_and_kept_apart(desk):
    rows = [("a", "10", "x"), ("b", "9", "y"), ("c", "2", "x"), ("d", "1", "x"), ("e", "99", "x")]
    desk.entries = [
        Entry(name, (Copy(f"/pool/{name}"),), {"run": run, "day": day}) for name, run, day in rows
    ]
    query = '<input URL="catalog:example.org?run[]1-10,day=x||y" nFiles="3"/>'
    assert shares(step(desk, query, 'inputOrder="run"')) == [["c", "b", "a"]]
    assert shares(step(desk, query, 'splitBy="day"')) == [["a", "c"], ["b"]]
    assert "needs the month of a" in desk.refusal("job.xml", job(query, 'splitBy="month"'))


def test_variables_work_inside_urls(desk):
    desk.touch("run.1.dat")
    body = """<input URL="file:$SUBMITTINGDIRECTORY/run.1.dat"/><stderr discard="true"/>
        <stdout URL="file:./$USER/$FILEBASENAME_$JOBID.log"/>
        <output fromScratch="$SCRATCH/${JOBINDEX}.root" toURL="file:./5$/$REQUESTID/"/>"""
    found = step(desk, body, env={"USER": "a$b"})
    assert found.stdout == f"{desk.folder}/a$$b/${{FILEBASENAME}}_${{MUSTER_JOB}}_${{MUSTER_INDEX}}.log"
    assert found.outputs == (Output("${MUSTER_INDEX}.root", f"{desk.folder}/5$$/${{MUSTER_JOB}}/"),)
    assert (found.stderr, found.parts[0].variables["FILEBASENAME"]) == (DISCARD, "run")


def test_only_a_wildcard_among_several_outputs_may_match_nothing(desk):
    def optional(*patterns):
        body = "".join(f'<output fromScratch="{pattern}" toURL="./out/"/>' for pattern in patterns)
        return {output.pattern: output.optional for output in step(desk, body).outputs}

    assert optional() == {}
    assert optional("*.root") == {"*.root": False}
    assert optional("*.{a,b}", "c") == {"*.a": True, "*.b": True, "c": False}


def test_a_sandbox_has_files_folders_and_globs(desk):
    desk.touch("a.C", "b.C", ".lib/x.so", "src/macros/run.C")
    files = ["./*.C", "./.lib/ ", "./src/macros/run.C"]
    body = f"<SandBox><Package>{''.join(f'<File>file:{it}</File>' for it in files)}</Package></SandBox>"
    assert [item.name for item in step(desk, body).inputs] == [
        "a.C",
        "b.C",
        ".lib",
        "run.C",
        "src/macros/run.C",
    ]


def test_a_minimum_of_memory_is_not_made_a_limit(desk):
    body = """<ResourceUsage><Memory><MinMemory>300</MinMemory></Memory>
        <Times><MaxWallTime>1.5</MaxWallTime></Times></ResourceUsage>"""
    found = step(desk, body)
    assert (found.require, found.memory, found.time) == (("memory>=300M",), 0, 5400)
    assert step(desk, "", 'maxMemory="512"').memory == 2**29


def test_what_is_not_acted_on_is_named_once(desk):
    desk.touch("a", "b")
    body = '<input URL="a" preferStorage="NFS"/><input URL="b" preferStorage="NFS"/><Generator/><Colour/>'
    notices = desk.read("job.xml", job(body, 'fileListSyntax="xrootd" maxEvents="9"')).notices
    for name in ("preferStorage", "Generator", "Colour", "xrootd", "maxEvents"):
        assert " ".join(notices).count(name) == 1


def test_simulate_submission_is_a_dry_run(desk):
    assert desk.read("job.xml", job("", 'simulateSubmission="true"')).dry_run
    assert not desk.read("job.xml", job("", 'simulateSubmission="false"')).dry_run


def test_options_override_the_file(desk):
    desk.touch("a", "b")
    content = job('<input URL="gone"/><output fromScratch="x" toURL="./out/"/>', 'name="old"')
    options = {"inputs": ["a", "b"], "files_per_task": 1, "to": "new", "name": "new"}
    found = desk.read("job.xml", content, options).job
    (main,) = found.steps
    assert (found.name, shares(main)) == ("new", [["a"], ["b"]])
    assert (main.outputs, main.to) == ((Output("x"),), f"{desk.folder}/new")
    assert desk.refusal("job.xml", job(), {"in_place": True}).startswith("--in-place: ")


def test_a_template_names_all_that_it_lacks(desk):
    content = job('<!-- &not; --><input URL="&list;"/>', 'name="&tag;"', "<![CDATA[&nor;]]> &lt; &tag;")
    assert "job.xml:1: this template has no value for tag, list;" in desk.refusal("job.xml", content)


def test_given_entities_override_declared_ones(desk):
    content = '<!DOCTYPE job [<!ENTITY n "1"><!ENTITY all "&n;-&m;&amp;">]>' + job("", 'name="&all;"')
    reading = desk.read("job.xml", content, entities={"n": "2", "m": "3", "spare": "4"})
    assert (reading.job.name, reading.notices) == ("2-3&", ["job.xml does not use spare of --entities"])


@seeded
@given(st.text("<>&;%\"'#![]-$ \tjob/é", max_size=20))
def test_an_entitys_value_stays_text(desk, value):
    found = desk.read("job.xml", job("", 'name="(&x;)"', "echo (&x;)"), entities={"x": value}).job
    assert found.name == f"({value})"
    assert f"\necho ({value})\n" in found.steps[0].script


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_the_encoding_and_line_ends_change_nothing(desk, encoding):
    content = job("", 'name="&x;"', "echo café\necho two")
    saved = "\ufeff" * (encoding == "utf-8") + f'<?xml version="1.0" encoding="{encoding}"?>\n{content}'
    saved = saved.replace("\n", "\r\n").encode(encoding)
    assert desk.read("job.xml", saved, entities={"x": "é"}) == desk.read(
        "job.xml", content, entities={"x": "é"}
    )


BOMB = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize(
    ("content", "line", "said"),
    [
        ('<!DOCTYPE job [<!ENTITY x SYSTEM "job.xml">]>' + job(command="&x;"), 1, "external"),
        ('<!DOCTYPE job SYSTEM "job.dtd">' + job(), 1, "external DTD"),
        ('<!DOCTYPE job [<!ENTITY % x "">]>' + job(), 1, "parameter entity"),
        pytest.param(f"<!DOCTYPE job [{BOMB}]>" + job("", 'name="&e12;"'), 1, "expands too far", id="bomb"),
        ('<!DOCTYPE job [<!ENTITY x "&x;">]>' + job(command="&x;"), 1, "refers to itself"),
        pytest.param(job("<a>" * 50_000 + "</a>" * 50_000), 3, "nested 20 deep", id="deep"),
        ('<?xml version="1.0" encoding="klingon"?>' + job(), 1, "save the file as UTF-8"),
        (job(command="a && b"), 2, "write & as &amp;"),
        (job(command="a <b/>"), 2, "write < as &lt;"),
        ("<task/>", 1, "a SUMS file has <job>"),
        ("<job/>", 1, "no command"),
        (job("<command>x</command>"), 3, "already given at job.xml:2"),
        (job("", 'maxFilesPerProces="2"'), 1, "did you mean maxFilesPerProcess?"),
        (job("", 'nProcesses="99999999999"'), 1, "from 1 to 10000000"),
        ('<?xml version="1.0"?>\n<!DOCTYPE job [\n]>\n' + job("<input/>"), 6, "has no URL"),
        (job('<input URL="file:./*.dat"/>'), 3, "no file matches"),
        (job('<input URL="catalog:example.org?a=1"/>'), 3, "no catalog entry matches"),
        (job('<input URL="root://example.org//a"/>'), 3, "use a file: URL"),
        (job('<stdout URL="file:./$JOB.log"/>'), 3, "$JOB has no value"),
        (job('<stdout URL="file:./log/"/>'), 3, "needs a file"),
        (job('<output fromScratch="../x" toURL="./"/>'), 3, "outside the task's directory"),
        (job('<output fromScratch="x" toURL="file:./job.xml/"/>'), 3, "is not a folder"),
        (job("<Action><Exec>x</Exec></Action>"), 3, "cannot be run"),
    ],
)
def test_an_error_gives_the_file_line_and_remedy(desk, content, line, said):
    refusal = desk.refusal("job.xml", content)
    assert refusal.startswith(f"job.xml:{line}: ")
    assert said in refusal


urls = st.lists(
    st.sampled_from(["file:", "filelist:", "catalog:", *"/.${},", "j*", "$JOBID", "job.xml"]), max_size=5
)
elements = st.sampled_from(
    [
        '<input URL="{}"/>',
        '<stdin URL="{}"/>',
        '<stdout URL="{}"/>',
        '<output fromScratch="{0}" toURL="{0}"/>',
        "<SandBox><Package><File>{}</File></Package></SandBox>",
    ]
)


@settings(seeded, max_examples=200)
@given(elements, urls.map("".join))
def test_any_url_gives_a_valid_job_or_a_refusal(desk, element, url):
    with contextlib.suppress(BadInput):
        assert step(desk, element.format(url)).script
