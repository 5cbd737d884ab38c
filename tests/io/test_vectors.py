"""Vector files are read in every ordinary form, and a faulty one is refused by its cause."""

import http.server
import json
import shutil
import sqlite3
import threading
import zipfile
from contextlib import closing

import geopandas as gpd
import numpy as np
import pytest
import shapely
from pytest import approx

import supersim as ss

UTM = "EPSG:32633"
X, Y = 500_000, 6_000_000
GRID = ss.Grid((10, 10), cell="100 m", origin=(X, Y), crs=UTM)
BOW_TIE = shapely.Polygon([(X, Y), (X + 400, Y + 400), (X + 400, Y), (X, Y + 400)])


def woods(crs=UTM):
    boxes = [
        shapely.box(X + 50, Y + 50, X + 350, Y + 250),
        shapely.box(X + 500, Y, X + 600, Y + 900),
    ]
    about = {"name": ["Blåbærmyr", "Øvre"], "age": [40, 90]}
    return gpd.GeoDataFrame(about, geometry=boxes, crs=UTM).to_crs(crs)


def area(path, **options):
    return float(ss.io.rasterize(ss.io.read_vector(path, **options), GRID, "cover").sum()) * 100**2


def zipped(folder, name, prefix=""):
    files = list(folder.iterdir())
    with zipfile.ZipFile(folder / name, "w") as archive:
        for file in files:
            archive.write(file, prefix + file.name)
            archive.writestr(f"__MACOSX/._{file.name}", "\0\5")
    return folder / name


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857", "+proj=utm +zone=33 +units=us-ft"])
@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "wood's no. 1!.v2.shp"])
def test_every_format_and_crs_gives_the_same_area(tmp_path, name, crs):
    woods(crs).to_file(tmp_path / f"b{name[name.rindex('.') :]}")
    for file in list(tmp_path.iterdir()):
        file.rename(tmp_path / (name.rpartition(".")[0] + file.suffix))
    assert area(tmp_path / name) == approx(150_000, rel=1e-6)
    assert area(zipped(tmp_path, "all.zip", "maps/")) == approx(150_000, rel=1e-6)
    assert list(ss.io.read_vector(tmp_path / name)["name"]) == ["Blåbærmyr", "Øvre"]


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_geojson_is_read_with_a_named_crs_and_a_byte_order_mark(tmp_path, crs):
    woods(crs).to_file(path := tmp_path / "a.geojson")
    (tmp_path / "a.json").write_text(path.read_text("utf-8"), "utf-8-sig")
    assert area(path) == area(tmp_path / "a.json") == approx(150_000, rel=1e-6)


def test_upper_case_endings_and_a_code_page_are_understood(tmp_path):
    woods().assign(name=["Бор", "Лес"]).to_file(tmp_path / "a.shp", encoding="cp1251")
    for file in list(tmp_path.iterdir()):
        file.rename(file.with_name(file.name.upper()))
    assert list(ss.io.read_vector(tmp_path / "A.SHP")["name"]) == ["Бор", "Лес"]
    (tmp_path / "A.CPG").unlink()
    assert "encoding=" in ss.io.read_vector(tmp_path / "A.SHP").attrs["guesses"]
    assert ss.io.read_vector(tmp_path / "A.SHP", encoding="cp1251")["name"][0] == "Бор"


def test_one_of_several_layers_must_be_named(tmp_path):
    for k, name in enumerate(["young", "old"]):
        woods().iloc[[k]].to_file(tmp_path / "a.gpkg", layer=name)
        (tmp_path / "z").mkdir(exist_ok=True)
        woods().iloc[[k]].to_file(tmp_path / "z" / f"{name}.shp")
    for path in tmp_path / "a.gpkg", zipped(tmp_path / "z", "a.zip"):
        assert area(path, layer="old") == approx(90_000)
        with pytest.raises(ss.ModelError, match=r"several layers.*old, young"):
            ss.io.read_vector(path)
        with pytest.raises(ss.ModelError, match="Did you mean 'young'"):
            ss.io.read_vector(path, "yung")


def test_features_are_selected_by_attribute(tmp_path):
    woods().to_file(path := tmp_path / "a.gpkg")
    assert area(path, select={"age": 40}) == approx(60_000)
    assert area(path, select={"age": [40, 90], "name": "Øvre"}) == approx(90_000)
    for select, message in [
        ({"age": "40"}, "It has 40, 90"),
        ({"aeg": 40}, "Did you mean 'age'"),
        ({"age": 40, "name": "Øvre"}, "no feature with all"),
    ]:
        with pytest.raises(ss.ModelError, match=message):
            ss.io.read_vector(path, select=select)


def test_a_missing_sidecar_is_named(tmp_path):
    woods().to_file(path := tmp_path / "a.shp")
    (tmp_path / "a.prj").unlink()
    with pytest.raises(ss.ModelError, match=r"no CRS.*\.prj.*crs="):
        ss.io.read_vector(path)
    assert area(path, crs=UTM) == area(path, crs="local") == approx(150_000)
    with pytest.raises(ss.ModelError, match="cannot be longitudes"):
        ss.io.read_vector(path, crs="EPSG:4326")
    (tmp_path / "a.dbf").unlink()
    with pytest.warns(UserWarning, match=r"lacks its \.dbf"):
        assert area(path, crs=UTM) == approx(150_000)
    (tmp_path / "a.shx").unlink()
    with pytest.raises(ss.ModelError, match=r"a\.shx"):
        ss.io.read_vector(path)


@pytest.mark.parametrize("part", ["a.shp", "a.shx", "a.dbf", "a.gpkg", "a.geojson", "a.zip"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, part):
    path = tmp_path / part if part[2:] in ("gpkg", "geojson") else tmp_path / "a.shp"
    woods().to_file(path)
    path = zipped(tmp_path, part) if part == "a.zip" else path
    whole = (tmp_path / part).read_bytes()
    (tmp_path / part).write_bytes(whole[: len(whole) * 3 // 4 if part != "a.shx" else 108])
    with pytest.raises(ss.ModelError, match="cut short"):
        ss.io.read_vector(path)


def test_null_and_empty_geometries_are_left_out_with_a_warning(tmp_path):
    shapes = [None, *woods().geometry, shapely.Polygon()]
    gpd.GeoSeries(shapes, crs=UTM).to_file(path := tmp_path / "a.gpkg")
    with pytest.warns(UserWarning, match=r"2 features.*empty.*row 0") as said:
        assert area(path) == approx(150_000)
    assert len(said) == 1
    gpd.GeoSeries([None], crs=UTM).to_file(tmp_path / "b.gpkg")
    with pytest.raises(ss.ModelError, match="are empty"):
        ss.io.read_vector(tmp_path / "b.gpkg")


SQUARE = [[[15, 54], [15.1, 54], [15.1, 54.1], [15, 54.1], [15, 54]]]


@pytest.mark.parametrize(
    "geometry",
    [
        {"type": "Polygon", "coordinates": SQUARE[0]},
        {"type": "Polygon", "coordinates": [[[str(x), str(y)] for x, y in SQUARE[0]]]},
        {"type": "Polgon", "coordinates": SQUARE},
        {"type": "MultiPolygon", "coordinates": [SQUARE, SQUARE[0]]},
        {"type": "MultiLineString", "coordinates": [SQUARE[0], [[15, 54]]]},
        {"type": "Polygon", "coordinates": [*SQUARE, [[15.01, None]] * 4]},
    ],
)
def test_geojson_that_gdal_would_drop_in_whole_or_part_is_refused(tmp_path, geometry):
    features = [
        {"type": "Feature", "properties": {"n": n}, "geometry": own}
        for n, own in enumerate([{"type": "Polygon", "coordinates": SQUARE}, geometry])
    ]
    path = tmp_path / "a.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    with pytest.raises(ss.ModelError, match=r"1 feature.*parsed.*row 1.*repair="):
        ss.io.read_vector(path)
    assert len(ss.io.read_vector(path, select={"n": 0})) == 1


def test_a_spoilt_record_is_refused_and_a_null_one_is_not(tmp_path):
    shapes = gpd.GeoSeries([None, *woods().geometry], crs=UTM)
    shapes.to_file(shp := tmp_path / "a.shp")
    shapes.to_file(gpkg := tmp_path / "a.gpkg", SPATIAL_INDEX="NO")
    with pytest.warns(UserWarning, match="null or empty"):
        assert area(shp) == approx(150_000)
    shp.write_bytes(shp.read_bytes()[:-136] + bytes(136))
    with closing(sqlite3.connect(gpkg)) as database, database:
        database.execute("UPDATE a SET geom = substr(geom, 1, 60) WHERE fid = 3")
    for path in shp, gpkg:
        with pytest.raises(ss.ModelError, match=r"1 feature.*parsed.*row 2"):
            ss.io.read_vector(path)
        with pytest.warns(UserWarning, match="left out"):
            assert area(path, repair=True) == approx(60_000)


@pytest.mark.parametrize("ending", [".dbf", ".shx"])
def test_a_sidecar_of_another_export_is_refused(tmp_path, ending):
    woods().to_file(tmp_path / "a.shp")
    woods()[:1].to_file(tmp_path / "b.shp")
    shutil.copy(tmp_path / f"b{ending}", tmp_path / f"a{ending}")
    with pytest.raises(ss.ModelError, match=r"its .dbf has \d rows"):
        ss.io.read_vector(tmp_path / "a.shp")


def test_a_dbf_that_is_cut_within_its_header_is_refused(tmp_path):
    woods().to_file(tmp_path / "a.shp")
    dbf = tmp_path / "a.dbf"
    dbf.write_bytes(dbf.read_bytes()[:30])
    with pytest.raises(ss.ModelError, match=r"its \.dbf has 30 of"):
        ss.io.read_vector(tmp_path / "a.shp")


def test_an_invalid_polygon_is_refused_unless_its_inside_is_plain(tmp_path):
    gpd.GeoSeries([*woods().geometry[1:], BOW_TIE], crs=UTM).to_file(path := tmp_path / "a.gpkg")
    with pytest.raises(ss.ModelError, match=r"row 1.*Self-intersection\[500200 6000200\].*repair="):
        ss.io.read_vector(path)
    assert area(path, repair=True) == approx(90_000 + 80_000)
    # ArcGIS draws a hole that touches the outline as one ring.
    ring = [(0, 0), (2, 0), (1, 2), (3, 2), (2, 0), (4, 0), (4, 4), (0, 4)]
    touching = shapely.Polygon(np.multiply(ring, 100) + np.array([X, Y]))
    assert not touching.is_valid
    assert float(ss.io.rasterize(touching, GRID, "cover").sum()) == approx(14)


@pytest.fixture
def server():
    """The address of a server of the test's own, and the requests that it has had."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as own:
        threading.Thread(target=own.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{own.server_port}/a.geojson", asked
        own.shutdown()


def test_nothing_is_fetched_and_no_other_file_is_read(tmp_path, server):
    address, asked = server
    woods().to_file(other := tmp_path / "other.gpkg")
    with pytest.raises(ss.ModelError, match="no file"):
        ss.io.read_vector(address)
    plain = json.loads(woods("EPSG:4326").to_json())
    link = {"type": "link", "properties": {"href": address}}
    for text in json.dumps(plain | {"crs": link}), json.dumps(plain | {"CRS": link}):
        (tmp_path / "a.geojson").write_text(text)
        with pytest.raises(ss.ModelError, match="another file or address"):
            ss.io.read_vector(tmp_path / "a.geojson")
    for source in address, other:
        vrt = (
            f"<OGRVRTDataSource><OGRVRTLayer name='other'><SrcDataSource>{source}"
            "</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>"
        )
        pipeline = {"type": "gdal_streamed_alg", "command_line": f"gdal vector concat {source}"}
        for name in "b.vrt", "b.shp", "b.gpkg", "b.geojson", "b.gdalg.json":
            for text in vrt, json.dumps({"note": vrt}), json.dumps(pipeline):
                (tmp_path / name).write_text(text)
                with pytest.raises(ss.ModelError):
                    ss.io.read_vector(tmp_path / name)
    assert not asked

    with closing(sqlite3.connect(shutil.copy(other, tmp_path / "c.gpkg"))) as database, database:
        database.execute("PRAGMA writable_schema = ON")
        sql = f"CREATE VIRTUAL TABLE t USING VirtualOGR('{other}')"
        database.execute("INSERT INTO sqlite_master VALUES ('table', 't', 't', 0, ?)", [sql])
    woods().to_file(tmp_path / "c.shp")
    (tmp_path / "c.prj").write_text(f"+init={other}:1")
    for name in "c.gpkg", "c.shp":
        with pytest.raises(ss.ModelError, match="another file or address"):
            ss.io.read_vector(tmp_path / name)
