"""SUMS files, run by a real cluster under a real csh."""

import pytest


@pytest.fixture(autouse=True)
def data(desk):
    for number in range(1, 6):
        desk.save(f"data/part{number}.raw.txt", "line\n" * number)


def test_split_inputs_meet_the_sandbox_in_a_csh_loop(desk, run):
    desk.save("size.sh", '#!/bin/sh\nwc -l < "$1"\n')
    (desk.folder / "size.sh").chmod(0o755)
    content = """<job maxFilesPerProcess="2">
      <command>
        @ n = 0
        while ( $n &lt; $INPUTFILECOUNT ) <!-- not part of the script -->
          eval set name = '$INPUTFILE'$n
          ./size.sh $name >> sizes_$JOBINDEX.txt
          @ n++
        end
        echo finished $JOBID
        sh -c 'echo warned >&amp;2'
      </command>
      <stdout URL="file:./log/$JOBID.log"/><stderr URL="file:./log/$JOBID.log"/>
      <input URL="file:./data/*.txt" nFiles="all"/>
      <output fromScratch="*" toURL="./out/"/>
      <SandBox><Package><File>file:./size.sh</File></Package></SandBox>
    </job>"""
    job, left = run(desk.save("split.xml", content))
    assert left == {
        "out/sizes_0.txt": "1\n2\n",
        "out/sizes_1.txt": "3\n4\n",
        "out/sizes_2.txt": "5\n",
        **{f"log/{job}_{index}.log": f"finished {job}_{index}\nwarned\n" for index in range(3)},
    }


def test_a_template_names_its_results_after_each_file(desk, run):
    desk.save("even.list", "data/part2.raw.txt\n\ndata/part4.raw.txt\n")
    content = """<job maxFilesPerProcess="1">
      <input URL="filelist:./&which;.list"/>
      <command>wc -l &lt; $INPUTFILE0 > $FILEBASENAME.txt</command>
      <stdout discard="true"/><stderr discard="true"/>
      <output fromScratch="*.txt" toURL="file:./out/&which;_$FILEBASENAME.count"/>
    </job>"""
    _, left = run(desk.save("template.xml", content), "--entities", "which=even")
    assert left == {"out/even_part2.count": "2\n", "out/even_part4.count": "4\n"}


def test_a_job_with_no_inputs_runs_as_many_times_as_it_says_with_its_stdin(desk, run):
    content = """<!DOCTYPE job [<!ENTITY base "100">]>
    <job nProcesses="3">
      <command>@ seed = &base; + $JOBINDEX + `wc -l &lt; $FILELIST`; echo $seed; cat</command>
      <stdin URL="file:./data/part1.raw.txt"/>
      <stdout URL="file:./seed_$JOBINDEX"/><stderr discard="true"/>
    </job>"""
    _, left = run(desk.save("seeds.xml", content))
    assert left == {f"seed_{index}": f"{100 + index}\nline\n" for index in range(3)}


def test_catalogued_files_are_listed_by_paths_that_work_from_any_folder(desk, run, cluster):
    for number in range(1, 6):
        cluster.muster(
            "catalog", "add", f"sums/{number}", f"data/part{number}.raw.txt", "--meta", f"sums_run={number}"
        )
    content = """<job>
      <command>cd /; cat `cat $FILELIST` | wc -l; echo $FILELIST:e; wc -l &lt; $FILELIST_ALL</command>
      <input URL="catalog:example.org?sums_run[]2-5,filename~part" nFiles="3"/>
      <stdout URL="file:./total"/><stderr discard="true"/>
    </job>"""
    assert run(desk.save("catalog.xml", content))[1] == {"total": "9\nlist\n3\n"}


def test_a_files_name_stays_data(desk, run):
    desk.save("odd/-é $(touch x) `y` 'z\".dat", "kept\n")
    content = """<job>
      <command>cat $INPUTFILE0:q</command><input URL="file:./odd/*"/>
      <stdout URL="file:./$FILEBASENAME.out"/><stderr discard="true"/>
    </job>"""
    assert run(desk.save("odd.xml", content))[1] == {"-é $(touch x) `y` 'z\".out": "kept\n"}
