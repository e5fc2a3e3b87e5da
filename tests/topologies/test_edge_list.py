import pytest

from topologies import InputError, read_topology

# Each holds the path 3 - 1 - 2 - 4.
FORMS = [
    "3 1\n1 2\n2 4",
    "# FromNodeId\tToNodeId\r\n3\t1\r\n1\t2\r\n2\t4\r\n",
    "% sym unweighted\n% 3 4 4\n3 1\n1 2\n2 4\n",
    "3 1\t5\n1 2\t6\n2 4\t7\n",
    "3 1 0,5\n1 2 0,25\n2 4 1,5\n",
    "3 1\n1 2 0.5\n2 4 # spur\n",
    "3,1 # 15\n1,2 # noisy, near the door\n2,4\n",
    "3 1 # 10 m, roof\n1 2 # 12 m, wall\n2 4 # 9 m, door\n",
    "3, 1\n1, 2\n2, 4\n",
    "3 -> 1\n1 -> 2\n2 -> 4\n",
    "3 1 {}\n1 2 {'weight': 2, 'colour': 'red'}\n2 4 {}\n",
    "My small network\n3 1\n1 2\n2 4\n",
    "left,right\n3,1\n1,2\n2,4\n",
    ",left,right\n0,3,1\n1,1,2\n2,2,4\n",
    "left,right,tx,rx\n3,1,50,60\n1,2,70,80\n2,4,90,99\n",
    "Links in 2020\n\nWeight;TARGET;Source\n0,5;1;3\n;2;1\n7;4;2\n",
    "source,target\n3,1.0\n1,2.0\n2,4.0\n",
    "3.000e+00 1.000e+00\n1.000e+00 2.000e+00\n2.000e+00 4.000e+00\n",
]


@pytest.mark.parametrize("content", FORMS)
def test_forms_of_one_list(content, save):
    network = read_topology(save(content))
    assert (network.names, network.links) == (("3", "1", "2", "4"), ((0, 1), (1, 2), (2, 3)))


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ('Source,Target\nOld Mill,"Gate, north"\n', ["Old Mill", "Gate, north"]),
        ('"Old Mill" Gate\nGate Yard\n', ["Old Mill", "Gate", "Yard"]),
        ("Old Mill\tGate\nGate\tYard\n", ["Old Mill", "Gate", "Yard"]),
        ("Station A,Station B\nMill,Gate\n", ["Mill", "Gate"]),
        ("Station B,Station A,note\nMill,Gate,new\n", ["Mill", "Gate"]),
        ("node1,node2,weight\nnode3,node4,5\n", ["node3", "node4"]),
        ("node1,node3\nnode2,node4\n", ["node1", "node3", "node2", "node4"]),
        ("node1,node2\nnode2,node3\n", ["node1", "node2", "node3"]),
        ("mote1,mote2\nmote3,mote4\n", ["mote1", "mote2", "mote3", "mote4"]),
        ("x y\ny z\n", ["x", "y", "z"]),
        ("a b\nc d\n", ["a", "b", "c", "d"]),
        ("go to\nfrom to\nfrom here\n", ["go", "to", "from", "here"]),
        ("gateway root\n1 2\n2 root\n3 1\n", ["gateway", "root", "1", "2", "3"]),
        ("sensor,gateway\n1,g\n2,g\n3,h\n", ["1", "g", "2", "3", "h"]),
        ("from,to\nMote # 1,Mote # 2\nMote # 2,Gate # by the road\n", ["Mote # 1", "Mote # 2", "Gate"]),
        ("source target\n3 2\n1 2\n1 3\n", ["3", "2", "1"]),
        ("from,to\nNA,ZA\n", ["NA", "ZA"]),
        ("from,to\nB\u00e9,a\nBe\u0301,b\n", ["Bé", "a", "b"]),
    ],
)
def test_names(content, names, save):
    assert list(read_topology(save(content)).names) == names


def test_repeats_and_loops_give_one_notice(save):
    network = read_topology(save("1 2\n2 1\n1 2\n3 3\n"))
    assert (network.names, network.links) == (("1", "2", "3"), ((0, 1),))
    (notice,) = network.notices
    assert notice.endswith("merged 2 parallel links, dropped 1 self-loop")


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        ("from,to\nGate,Yard\ngate,Mill\n", "'Gate' and 'gate' are two nodes"),
        ("from,to\na,b\n#c,a\n", "comments that look like rows, from line 3"),
        ("from,to,packet_loss\na,b,0.1\n", "ignored the column 'packet_loss'"),
        ("a b 0.1\nb c 0.2\n", "ignored the columns after"),
    ],
)
def test_what_may_surprise_gets_a_notice(content, notice, save):
    assert notice in read_topology(save(content)).notices[0]


@pytest.mark.parametrize(
    "content",
    [
        "src,dst,loss\na,b,0.1\nb,a,0.3\nb,c,0.125\nc,d,NA\n",
        "SRC;DST;PDR\na;b;0,9\nb;a;0,7\nb;c;0,875\nc;d;\n",
        "src dst pdr (%)\na b 90\nb a 70\nb c 87.5\nc d NA\n",
        "src,dst,loss (percent)\na,b,10\nb,a,30\nb,c,12.5\nc,d,\n",
        "src,dst,loss\na,b,10%\nb,a,30%\nb,c,0%\nb,c,25%\nc,d\na,d,100%\n",
        "a b {'loss': 0.1}\nb a {'w': 1, 'loss': 0.3}\nb c {'pdr': np.float64(0.875)}\nc d {}\n",
    ],
)
def test_loss_by_direction(content, save):
    network = read_topology(save(content))
    assert network.links == ((0, 1), (1, 2), (2, 3))
    assert network.loss == {(0, 1): 0.1, (1, 0): 0.3, (1, 2): 0.125, (2, 1): 0.125}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,x,y\n1,2,3\n", "--positions"),
        ("name,Latitude,Longitude\na,2,3\n", "--positions"),
        ("1 21.5 23\n2 24.5 20\n", "--positions"),
        ("1 20 23\n2 24 20\n3 30 7\n4 20 9\n", "--positions"),
        ("0.5 0.25\n0.75 0.1\n", "--positions"),
        ("0 1 1\n1 0 0\n1 0 0\n", "adjacency matrix"),
        (",a,b,c\na,0,1,1\nb,1,0,0\nc,1,0,0\n", "adjacency matrix"),
        ("a,b,c\n0,1,1\n1,0,0\n1,0,0\n", "adjacency matrix"),
        ("0 1 2\n0 1 1\n1 0 0\n1 0 0\n", "adjacency matrix"),
        ("\n".join(" ".join(str(abs(a * a - b * b)) for a in range(7)) for b in range(7)), "adjacency matrix"),
        ("4 3\n0 1\n1 2\n2 3\n", "line 1 may count the nodes and links"),
        ("0,1\na,b\nb,c\n", "line 1 may be the column numbers"),
        ("(0, 1)\n(1, 2)\n(2, 3)\n", "has brackets"),
        ("(0, 0) (0, 1) {}\n(0, 1) (1, 1) {}\n", "has brackets"),
        ("node,neighbours\n1,2;3\n2,1\n3,1\n", "several nodes in the cell '2;3'"),
        ("link,left,right\n1,a,b\n2,a,c\n3,c,a\n", "'link' and 'left' do not look like"),
        ("id,label\n1,gate\n2,yard\n3,mill\n", "'id' and 'label' do not look like"),
        ("1 2 3 4\n2 3\n3\n", "lines 1 and 2 have 4 and 2 cells"),
        ("Old Mill Gate\nGate Yard\n", "quote names"),
        ("source target\n1 2 5\n2 3 6\n", "line 2 has 3 cells and the header has 2"),
        ("Who,Whom\nAda,Bo\nBo,Cy\n", "line 1 could be a header or a link"),
        ("source,target\n1,2\n3,\n", "line 3 has no node"),
        ("source,target\n1,2\n3,NA\n", "line 3 has no node"),
        ("source,target\na,b\n#REF!,a\n", "line 3 has no node"),
        ("source,weight\na,1\n", "no two columns"),
        ("source,target,pdr\na,b,95\n", "line 2.*pdr '95'.*% sign"),
        ("source,target,pdr,loss\na,b,0.9,0.5\n", "disagree"),
        ("graph {\n a -- b\n}\n", "Graphviz"),
        ("*Vertices 2\n1 a\n2 b\n*Edges\n1 2\n", "Pajek"),
    ],
)
def test_what_would_give_a_wrong_network_is_refused(content, message, save):
    with pytest.raises(InputError, match=message):
        read_topology(save(content))


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("source,target\na,b # 15\nb,Pole # 4\n", ("a", "b", "Pole # 4")),
        ("source,target\nAvg,1\n1,2\n", ("Avg", "1", "2")),
        ("sensor,gateway,loss\n1,0,0.1\n2,0,0\n3,0,0.2\n", ("1", "0", "2", "3")),
    ],
)
def test_a_list_that_only_resembles_a_mistake_is_read(content, names, save):
    assert read_topology(save(content)).names == names


@pytest.mark.parametrize(("name", "content"), [("net.tgf", "1 a\n2 b\n#\n1 2\n"), ("net.SIF", "a pp b\nb pp c\n")])
def test_formats_that_only_their_suffix_gives_away_are_refused(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match="convert it"):
        read_topology(tmp_path / name)
