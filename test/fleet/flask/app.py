from urllib.request import urlopen

from flask import Flask

app = Flask(__name__)


@app.route("/")
def index():
    return urlopen("http://backend/").read()
