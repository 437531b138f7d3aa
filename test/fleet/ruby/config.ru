require "net/http"
require "sinatra/base"

class App < Sinatra::Base
  get "/" do
    Net::HTTP.get(URI("http://backend/"))
  end
end

run App
